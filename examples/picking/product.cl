// c = a * b, where a is m x DEPTH and b is DEPTH x n. An item computes ROWS x WIDTH elements.
#define JOIN(a, b) a##b
#define OF_WIDTH(name, width) JOIN(name, width)
typedef OF_WIDTH(float, WIDTH) floats;

kernel void product(int m, int n, global const float* a, global const float* b, global float* c) {
  const int column = get_global_id(0) * WIDTH, row = get_global_id(1) * ROWS;
  if (row >= m || column >= n) return;
  // The last tile of a row moves back inside, and stores only what is its own.
  const int first = min(column, n - WIDTH);
  if (first < 0) {
    for (int i = row; i < min(row + ROWS, m); i++)
      for (int j = 0; j < n; j++) {
        float sum = 0;
        for (int k = 0; k < DEPTH; k++) sum += a[i * DEPTH + k] * b[k * n + j];
        c[i * n + j] = sum;
      }
    return;
  }
  floats sums[ROWS] = {0};
  for (int k = 0; k < DEPTH; k++) {
    const floats line = OF_WIDTH(vload, WIDTH)(0, b + k * n + first);
#pragma unroll
    for (int i = 0; i < ROWS; i++) sums[i] += a[min(row + i, m - 1) * DEPTH + k] * line;
  }
#pragma unroll
  for (int i = 0; i < ROWS; i++) {
    float values[WIDTH];
    OF_WIDTH(vstore, WIDTH)(sums[i], 0, values);
    for (int j = column - first; j < WIDTH && row + i < m; j++) c[(row + i) * n + first + j] = values[j];
  }
}
