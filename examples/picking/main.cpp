// Runs product.cl on any device. The first start on an untuned one picks among a few candidates.
#include <tuned/pick.hpp>

#include "../multiply.hpp"
#include "tuned.hpp"

int main(int count, char** words) {
  const std::vector<cl_device_id> devices = all_devices();
  if (count != 3 || devices.empty()) return fail("usage: picking M N, with an OpenCL device");
  const int m = std::atoi(words[1]), n = std::atoi(words[2]), depth = 128;
  const std::vector<tuned::Value> shape = {{"m", m}, {"n", n}};
  const cl_device_id device = devices[0];
  const tuned::Candidates candidates = tuned::candidates("product", tuned::identify(device), shape);
  if (candidates.empty()) return fail("M and N must be sizes");

  const tuned::Owned<cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
  const tuned::Owned<cl_command_queue> queue(
      clCreateCommandQueue(context.get(), device, 0, nullptr));
  std::vector<float> a = matrix(m, depth, 7), b = matrix(depth, n, 11), c = matrix(m, n, 1);
  const auto buffer = [&](std::vector<float>& values) {
    return tuned::Owned<cl_mem>(clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR,
                                               values.size() * sizeof(float), values.data(),
                                               nullptr));
  };
  const auto on_a = buffer(a), on_b = buffer(b), on_c = buffer(c);
  const std::vector<tuned::Binding> buffers = {
      {"a", on_a.get()}, {"b", on_b.get()}, {"c", on_c.get()}};

  const auto picked = tuned::pick(candidates, queue.get(), buffers, {{on_c.get(), "float32"}});
  if (!picked) return fail(picked.error().message);
  std::printf("timed %zu, and took", picked->timed);
  for (const tuned::Value& each : picked->record->params)
    std::printf(" %s=%lld", std::string(each.name).c_str(), each.integer());

  auto product = tuned::Executor::build(context.get(), device, *picked->plan);
  if (!product) return fail(product.error().message);
  tuned::Status done = picked->plan->sizing ? product->resize(shape) : tuned::Done{};
  if (done) done = product->bind(buffers);
  if (done) done = product->launch(queue.get());
  if (!done) return fail(done.error().message);
  clEnqueueReadBuffer(queue.get(), on_c.get(), CL_TRUE, 0, c.size() * sizeof(float), c.data(), 0,
                      nullptr, nullptr);
  for (int at = 0; at < m * n; ++at) {
    float sum = 0;
    for (int k = 0; k < depth; ++k) sum += a[at / n * depth + k] * b[k * n + at % n];
    if (c[at] != sum) return fail("the product is wrong");
  }
  std::printf("\nchecked: %d elements\n", m * n);
}
