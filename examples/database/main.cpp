// Reads a tuning database at run time, and runs its gemm on the device that it knows best.
#include <tuned/database.hpp>

#include "../multiply.hpp"

int main(int count, char** words) {
  if (count != 5) return fail("usage: from_database FILE.db M N K");
  auto database = tuned::Database::open(words[1]);
  if (!database) return fail(database.error().message);
  const Sizes sizes = read_sizes(words + 2);
  const auto lookup = [&](cl_device_id device) {
    return database->lookup("gemm", tuned::identify(device),
                            {{"m", sizes.m}, {"n", sizes.n}, {"k", sizes.k}});
  };
  const cl_device_id device = best_device([&](cl_device_id each) {
    const auto choice = lookup(each);
    return choice ? choice->match : tuned::Match::none;
  });
  if (!device) return fail("this machine has no OpenCL device");
  const auto choice = lookup(device);
  if (!choice) return fail(choice.error().message);
  if (choice->match != tuned::Match::none) return multiply(device, *choice, sizes);
  return fail("the database has no gemm for any device of this machine; run: tune gemm");
}
