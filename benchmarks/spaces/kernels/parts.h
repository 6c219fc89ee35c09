// The index of an item's part `i` of `count`: next to each other, or one work-group apart.
#define PART(axis, i, count, strided)                                              \
  ((strided) ? (get_group_id(axis) * (count) + (i)) * get_local_size(axis) + get_local_id(axis) \
             : get_global_id(axis) * (count) + (i))
