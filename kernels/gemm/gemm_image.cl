// C = alpha op(A) op(B) + beta C, with A and B copied to zero-padded float images first.
//
// A subgroup computes a tile of TILE_M x TILE_N. Each lane holds all its rows of a few columns,
// reads those columns of B, and takes A from the other lanes, which read it as a block.
// Launch: axis 0 is lanes and tiles along n, axis 1 tiles along m. One launch multiplies one
// block of each matrix; there are several only where a matrix exceeds the largest image.
//
// TILE_M, TILE_N    rows and columns of a subgroup's tile
// TILE_K            depth of one step
// GROUP_M, GROUP_N  subgroups in a work-group, along m and n
// B_FORM            1 an image of scalars, 2 an image of 4-vectors, 3 the caller's buffer
// A_ALONG_K         whether a row of A's image runs along k, or else along m
// B_ALONG_K         whether a row of B's image or buffer runs along k, or else along n
// BLOCK_N, BLOCK_K  columns and depth of a block
// ALPHA_ONE         alpha is not applied
// BETA_ZERO         C is not read
#include "subgroups.h"

#define B_SCALARS (B_FORM == 1)
#define B_VECTORS (B_FORM == 2)
#define B_BUFFER (B_FORM == 3)
#define COLUMNS (TILE_N / SUBGROUP_SIZE)
#define A_VALUES (TILE_M * TILE_K / SUBGROUP_SIZE)
#define B_DEPTH SMALLER(TILE_K, 8)
#define HAS_PARTS (BLOCK_K < SIZE_K)

// `part` is the block's first element, width and height; `steps` leads to the next element along
// the image's x and y, so swapping them transposes.
INLINE float element(const __global storage *matrix, int4 part, int2 steps, int x, int y) {
  return x < part.y && y < part.z ? LOAD(matrix + (part.x + x * steps.x + y * steps.y)) : 0.0f;
}

__kernel void copy_to_scalars(const __global storage *matrix, int offset, int4 part, int2 steps,
                              __write_only image2d_t image) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x < get_image_width(image) && y < get_image_height(image))
    write_imagef(image, (int2)(x, y), (float4)(element(matrix + offset, part, steps, x, y)));
}

#if B_VECTORS
__kernel void copy_to_vectors(const __global storage *matrix, int offset, int4 part, int2 steps,
                              __write_only image2d_t image) {
  const int x = get_global_id(0), y = get_global_id(1);
  float four[4];
  UNROLL for (int i = 0; i < 4; i++) four[i] = element(matrix + offset, part, steps, 4 * x + i, y);
  if (x < get_image_width(image) && y < get_image_height(image))
    write_imagef(image, (int2)(x, y), pack4(four));
}
#endif

// Which of the tile's columns is this lane's j-th.
INLINE int column_of(int j) {
#if B_VECTORS && !B_ALONG_K
  return (j / 4 * SUBGROUP_SIZE + subgroup_lane()) * 4 + j % 4;
#else
  return j * SUBGROUP_SIZE + subgroup_lane();
#endif
}

// A step's part of A is read as strips, each as wide as the subgroup.
#if A_ALONG_K
#define A_STRIP_HEIGHT TILE_M
#define A_XY(i, k) k, i
#else
#define A_STRIP_HEIGHT TILE_K
#define A_XY(i, k) i, k
#endif
#define A_AT(x, y) \
  SUBGROUP_TAKE(float, slots, a, (x) / SUBGROUP_SIZE * A_STRIP_HEIGHT + (y), (x) % SUBGROUP_SIZE)
#define APPLY(macro, arguments) macro(arguments)

INLINE void read_a(__read_only image2d_t image, int x, int y, float *a) {
  UNROLL for (int strip = 0; strip < A_VALUES / A_STRIP_HEIGHT; strip++)
    subgroup_read_image(A_STRIP_HEIGHT, image, x + strip * SUBGROUP_SIZE, y,
                        a + strip * A_STRIP_HEIGHT);
}

// b[j][d] = B at the depth k + d of this lane's j-th column, in the tile that starts at n.
#if B_BUFFER
#define B_PARAMETERS const __global storage *b_held, int b_offset
#define READ_B(n, k, b) read_b(b_held + b_offset, origin.y + (n), origin.z + (k), b)
INLINE void read_b(const __global storage *buffer, int n, int k, float b[COLUMNS][B_DEPTH]) {
  UNROLL for (int j = 0; j < COLUMNS; j++) {
    const __global storage *row = buffer + min(n + column_of(j), SIZE_N - 1) * LDB;
    UNROLL for (int d = 0; d < B_DEPTH; d++)
      b[j][d] = SIZE_K % TILE_K == 0 || k + d < SIZE_K ? LOAD(row + k + d) : 0.0f;
  }
}
#else
#define B_PARAMETERS __read_only image2d_t b_held
#define READ_B(n, k, b) read_b(b_held, n, k, b)
INLINE void read_b(__read_only image2d_t image, int n, int k, float b[COLUMNS][B_DEPTH]) {
  UNROLL for (int j = 0; j < COLUMNS; j += B_VECTORS && !B_ALONG_K ? 4 : 1) {
    const int column = n + column_of(j);
#if B_VECTORS && B_ALONG_K
    UNROLL for (int d = 0; d < B_DEPTH; d += 4)
      unpack4(read_imagef(image, (int2)((k + d) >> 2, column)), b[j] + d);
#elif B_VECTORS
    UNROLL for (int d = 0; d < B_DEPTH; d++) {
      const float4 four = read_imagef(image, (int2)(column >> 2, k + d));
      b[j][d] = four.x, b[j + 1][d] = four.y, b[j + 2][d] = four.z, b[j + 3][d] = four.w;
    }
#elif B_ALONG_K
    UNROLL for (int d = 0; d < B_DEPTH; d++) b[j][d] = read_imagef(image, (int2)(k + d, column)).x;
#else
    subgroup_read_image(B_DEPTH, image, n + j * SUBGROUP_SIZE, k, b[j]);
#endif
  }
}
#endif

// `origin` is where the block starts along m, n and k. Sums pass from one block of k to the next
// in `parts`, as float, so C is rounded once and beta applied once.
__kernel SUBGROUP_KERNEL GROUP_SIZE(GROUP_N * SUBGROUP_SIZE, GROUP_M, 1)
void gemm_image(__read_only image2d_t a_image, B_PARAMETERS, __global storage *c, int c_offset,
                float alpha, float beta, int4 origin
#if HAS_PARTS
                , __global float *parts
#endif
) {
  SUBGROUP_SLOTS(float, slots, A_VALUES, GROUP_M * GROUP_N * SUBGROUP_SIZE);
  const int m = get_global_id(1) * TILE_M;
  const int n = (GROUP_N == 1 ? get_group_id(0) : get_global_id(0) / SUBGROUP_SIZE) * TILE_N;
  const int depth = HAS_PARTS ? min(BLOCK_K, SIZE_K - origin.z) : SIZE_K;

  float sums[TILE_M][COLUMNS];
  UNROLL for (int i = 0; i < TILE_M; i++)
    UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] = 0.0f;

  NO_UNROLL for (int k = 0; k < depth; k += TILE_K) {
    float a[A_VALUES];
    read_a(a_image, A_XY(m, k), a);
    SUBGROUP_OFFER(slots, a, A_VALUES);
    UNROLL for (int first = 0; first < TILE_K; first += B_DEPTH) {
      float b[COLUMNS][B_DEPTH];
      READ_B(n, k + first, b);
      UNROLL for (int d = 0; d < B_DEPTH; d++) {
        UNROLL for (int i = 0; i < TILE_M; i++) {
          const float shared = APPLY(A_AT, A_XY(i, first + d));
          UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] += shared * b[j][d];
        }
      }
    }
  }

  c += c_offset;
  UNROLL for (int i = 0; i < TILE_M; i++) {
    UNROLL for (int j = 0; j < COLUMNS; j++) {
      const int row = origin.x + m + i, column = origin.y + n + column_of(j);
      if (row >= SIZE_M || column >= SIZE_N) continue;
      float sum = sums[i][j];
#if HAS_PARTS
      __global float *part = parts + ((m + i) * BLOCK_N + n + column_of(j));
      if (origin.z > 0) sum += *part;
      if (origin.z + depth < SIZE_K) {
        *part = sum;
        continue;
      }
#endif
      __global storage *result = c + (row * LDC + column);
      if (!ALPHA_ONE) sum *= alpha;
      if (!BETA_ZERO) sum += beta * LOAD(result);
      STORE(sum, result);
    }
  }
}
