// In OpenCV's style: images, and a tile size that the file itself sets.
#define TILE_M 2

__kernel void darken(__read_only image2d_t in, __write_only image2d_t out) {
  const int x = get_global_id(0), top = get_global_id(1) * TILE_M;
  if (x >= get_image_width(out)) return;
  for (int y = top; y < min(top + TILE_M, get_image_height(out)); y++)
    write_imagef(out, (int2)(x, y), 0.5f * read_imagef(in, (int2)(x, y)));
}
