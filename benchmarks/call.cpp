// Runs a stored winner through the C++ library, for benchmarks.wide:
//   call DATABASE KERNEL PRECISION OUTPUT_FILE FIELD=VALUE... ARRAY@FILE...
// The last array is the output. For each count on its input, it makes that many calls and prints a
// line. After a count of 0, it has written the output.
#include <cctype>
#include <fstream>
#include <iostream>
#include <iterator>
#include <tuned/database.hpp>

#include "../examples/multiply.hpp"

static int serve(cl_device_id device, const tuned::Plan& plan, const char* output_file,
                 const std::vector<std::string_view>& arrays) {
  const tuned::Owned<cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
  const tuned::Owned<cl_command_queue> queue(clCreateCommandQueue(context.get(), device, 0, nullptr));
  auto executor = tuned::Executor::build(context.get(), device, plan);
  if (!executor) return fail(executor.error().message);
  if (executor->takes("alpha")) (void)executor->bind({{"alpha", 1}, {"beta", 0}});
  std::vector<tuned::Owned<cl_mem>> buffers;
  std::string bytes;
  for (const std::string_view array : arrays) {
    std::ifstream file(std::string(array.substr(array.find('@') + 1)), std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
    buffers.emplace_back(
        clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR, bytes.size(), bytes.data(), nullptr));
    const auto bound = executor->bind({{array.substr(0, array.find('@')), buffers.back().get()}});
    if (!bound) return fail(bound.error().message);
  }
  for (int count; std::cin >> count; std::cout << std::endl) {
    for (int call = 0; call < count; ++call)
      if (const auto done = executor->launch(queue.get()); !done) return fail(done.error().message);
    clFinish(queue.get());
    if (count) continue;
    clEnqueueReadBuffer(queue.get(), buffers.back().get(), CL_TRUE, 0, bytes.size(), bytes.data(), 0,
                        nullptr, nullptr);
    std::ofstream(output_file, std::ios::binary) << bytes;
  }
  return 0;
}

int main(int count, char** words) {
  std::vector<tuned::Value> shape;
  std::vector<std::string_view> arrays;
  for (int at = 5; at < count; ++at) {
    const std::string_view word = words[at];
    const std::size_t sign = word.find_first_of("=@");
    const char* value = words[at] + sign + 1;
    if (word[sign] == '@') arrays.push_back(word);
    else if (std::isdigit(*value)) shape.emplace_back(word.substr(0, sign), std::atoi(value));
    else shape.emplace_back(word.substr(0, sign), value);
  }
  auto database = tuned::Database::open(words[1]);
  if (!database) return fail(database.error().message);
  for (cl_device_id device : all_devices()) {
    const auto choice = database->lookup(words[2], tuned::identify(device), shape, words[3]);
    if (!choice) return fail(choice.error().message);
    if (choice->plan) return serve(device, *choice->plan, words[4], arrays);
  }
  return fail("the database has no plan for this shape; tune it first");
}
