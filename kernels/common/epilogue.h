// What happens to a result on its way out: activation(result + bias + residual).
//
// BIAS, RESIDUAL  1 adds that array
// ACTIVATION      none, relu, relu6, gelu, silu or sigmoid
//
// A kernel lists EPILOGUE_ARGUMENTS after its output, makes an `Epilogue` from them with EPILOGUE,
// and stores FINISH(width, results, bias, residual). The last two are the expressions that load
// those values, and are dropped unless they are used.
#ifndef EPILOGUE_H
#define EPILOGUE_H

#include "bfloat16.h"

#define ACTIVATION_none 0
#define ACTIVATION_relu 1
#define ACTIVATION_relu6 2
#define ACTIVATION_gelu 3
#define ACTIVATION_silu 4
#define ACTIVATION_sigmoid 5
#define ACTIVATION_IS(name) (JOIN(ACTIVATION_, ACTIVATION) == ACTIVATION_##name)
#define FUSED (BIAS || RESIDUAL || !ACTIVATION_IS(none))

#if BIAS
#define BIAS_ARGUMENTS , const __global storage *restrict bias, int bias_offset
#define BIAS_FROM(first) (bias + bias_offset + (first))
#define PLUS_BIAS(values) +(values)
#else
#define BIAS_ARGUMENTS
#define BIAS_FROM(first) 0
#define PLUS_BIAS(values)
#endif

#if RESIDUAL
#define RESIDUAL_ARGUMENTS , const __global storage *restrict residual, int residual_offset
#define RESIDUAL_FROM(first) (residual + residual_offset + (first))
#define PLUS_RESIDUAL(values) +(values)
#else
#define RESIDUAL_ARGUMENTS
#define RESIDUAL_FROM(first) 0
#define PLUS_RESIDUAL(values)
#endif

typedef struct { const __global storage *bias, *residual; } Epilogue;
#define EPILOGUE_ARGUMENTS BIAS_ARGUMENTS RESIDUAL_ARGUMENTS
#define EPILOGUE(first_bias, first_residual) {BIAS_FROM(first_bias), RESIDUAL_FROM(first_residual)}

// Comparisons rather than fmax and clamp, which would turn NaN into a number.
#if ACTIVATION_IS(relu)
#define ACTIVATED(x, type) (x < (type)0 ? (type)0 : x)
#elif ACTIVATION_IS(relu6)
#define ACTIVATED(x, type) (x < (type)0 ? (type)0 : x > (type)6 ? (type)6 : x)
#elif ACTIVATION_IS(gelu)
#define ACTIVATED(x, type) (x / 2 * (1 + erf(x * sqrt((real)1 / 2))))
#elif ACTIVATION_IS(silu)
#define ACTIVATED(x, type) (x / (1 + exp(-x)))
#elif ACTIVATION_IS(sigmoid)
#define ACTIVATED(x, type) (1 / (1 + exp(-x)))
#else
#define ACTIVATED(x, type) x
#endif

#define DEFINE_ACTIVATE(width) \
  INLINE real##width activate##width(real##width x) { return ACTIVATED(x, real##width); }
DEFINE_ACTIVATE(1)
DEFINE_ACTIVATE(2)
DEFINE_ACTIVATE(4)
DEFINE_ACTIVATE(8)
DEFINE_ACTIVATE(16)

#define FINISH(width, results, bias, residual) \
  JOIN(activate, width)((results)PLUS_BIAS(bias) PLUS_RESIDUAL(residual))

#endif
