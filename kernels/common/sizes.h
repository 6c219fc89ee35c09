// Lets one source take its sizes either as constants or at launch.
//
// With RUN_TIME_SIZES, some macros, such as SIZE_M, expand to elements of `sizes`. So a kernel ends
// its arguments with SIZES_ARGUMENT, and passes `sizes` to each function that reads such a macro.
// They cannot appear in #if or in an array's size.
#ifndef SIZES_H
#define SIZES_H

#if RUN_TIME_SIZES
typedef int16 Sizes;
#define SIZES_ARGUMENT , const Sizes sizes
#else
typedef int Sizes;
enum { sizes };
#define SIZES_ARGUMENT
#endif

#endif
