// In CLBlast's style: C++ includes this file as a raw string.
R"(
#if PRECISION == 32
typedef float real;
#endif
)"
