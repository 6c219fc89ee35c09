// Runs each plan of the exported header, then of the database, on the device whose key is argv[2].
#include <tuned/database.hpp>

#include "../../examples/multiply.hpp"
#include "tuned.hpp"

static std::string outcome(cl_device_id device, const tuned::Plan& plan) {
  const tuned::Owned<cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
  const tuned::Owned<cl_command_queue> queue(
      clCreateCommandQueue(context.get(), device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr));
  float y[10] = {};
  const tuned::Owned<cl_mem> buffer(
      clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR, sizeof y, y, nullptr));
  auto executor = tuned::Executor::build(context.get(), device, plan);
  if (!executor) return executor.error().message;
  if (executor->enqueue(queue.get())) return "ran with nothing bound";
  if (executor->bind({{"y", 1}}) || executor->bind({{"count", 1.5}}) ||
      executor->bind({{"count", 300}}) || executor->bind({{"count", buffer.get()}}))
    return "took a wrong argument";
  const auto bound =
      executor->bind({{"y", buffer.get()}, {"count", 7}, {"z", std::complex(2.0, -3.0)}});
  if (!bound) return bound.error().message;

  const tuned::Owned<cl_event> gate(clCreateUserEvent(context.get(), nullptr));
  const auto events = executor->enqueue(queue.get(), {gate.get()});
  if (!events) return events.error().message;
  clSetUserEventStatus(gate.get(), CL_COMPLETE);
  cl_event last = events->back().get();
  clEnqueueReadBuffer(queue.get(), buffer.get(), CL_TRUE, 0, sizeof y, y, 1, &last, nullptr);
  std::ostringstream text;
  for (float value : y) text << value << ' ';
  const auto again = executor->enqueue_prepared(queue.get());
  if (!again) return again.error().message;
  clFinish(queue.get());
  text << again->size() << " step";
  const tuned::Owned<cl_command_queue> in_order(
      clCreateCommandQueue(context.get(), device, 0, nullptr));
  float first[10] = {}, zero = 0;
  clEnqueueWriteBuffer(in_order.get(), buffer.get(), CL_TRUE, 0, sizeof zero, &zero, 0, nullptr,
                       nullptr);
  if (const auto done = executor->launch(in_order.get()); !done) return done.error().message;
  clEnqueueReadBuffer(in_order.get(), buffer.get(), CL_TRUE, 0, sizeof first, first, 0, nullptr,
                      nullptr);
  if (first[0] == 0) return "launch wrote nothing";
  return text.str();
}

int main(int, char** words) {
  auto database = tuned::Database::open(words[1]);
  for (cl_device_id device : all_devices()) {
    const tuned::Identity identity = tuned::identify(device);
    if (identity.key() != words[2]) continue;
    for (const tuned::Record& record : tuned::records) {
      std::puts(outcome(device, record.plan).c_str());
      std::puts(outcome(device, *database->lookup("mirror", identity, record.shape)->plan).c_str());
    }
    return 0;
  }
  return fail("no device has this key");
}
