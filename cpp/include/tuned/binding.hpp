// A caller's arguments, and the limits that the shape of a plan puts on them.
#ifndef TUNED_BINDING_HPP
#define TUNED_BINDING_HPP

#include <complex>
#include <map>

#include "identity.hpp"
#include "opencl.hpp"
#include "plan.hpp"
#include "resources.hpp"
#include "result.hpp"

namespace tuned {

// One of a plan's named arguments: a buffer, or a number, which takes the plan's type.
struct Binding {
  Binding(std::string_view key, cl_mem buffer) : value(key, 0), is_memory(true), memory(buffer) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Binding(std::string_view key, Number number) : value(key, number) {}
  template <class Real>
  Binding(std::string_view key, std::complex<Real> number)
      : value(key, number.real()), imaginary(number.imag()) {}

  Value value;
  double imaginary = 0;
  bool is_memory = false;
  cl_mem memory = nullptr;
};

namespace detail {

inline Error input_error(std::string message) { return {Error::Kind::input, std::move(message)}; }

// The NAME of NAME_offset; empty for any other name.
inline std::string_view array_of_offset(std::string_view name) {
  const std::size_t mark = name.rfind('_');
  return mark != npos && name.substr(mark) == "_offset" ? name.substr(0, mark) : "";
}

// In a built-in family or a kernel from a source, all of a shape's plans take the same arguments.
// In a definition of the user's, each configuration may use other ones.
inline bool has_fixed_arguments(const Plan& plan) {
  constexpr std::string_view built_in[] = {
      "binary",     "col2im",         "conv_transpose", "convgemm", "gemm",
      "gemm_image", "gemm_quantized", "im2col",         "prelu",    "transpose_pad"};
  return plan.kernel.empty() || plan.meta.has_label ||
         std::find(std::begin(built_in), std::end(built_in), plan.kernel) != std::end(built_in);
}

// Whether it is one of the arguments by which a caller asks for another result.
inline bool changes_result(const Binding& binding) {
  const std::string_view name = binding.value.name;
  if (name == "alpha") return binding.value.number != 1 || binding.imaginary != 0;
  if (name == "beta" || !array_of_offset(name).empty())
    return binding.value.number != 0 || binding.imaginary != 0;
  return name == "bias" || name == "residual";
}

// The values that a kernel computes with correctly, for one of its numbers.
struct Limit {
  std::optional<double> only{};
  long long multiple_of = 0;  // for an offset, which is never negative; else 0
  std::string message{};
  std::optional<double> most{};

  bool allows(const Binding& binding) const {
    const long long whole = binding.value.integer();
    if (only) return binding.value.number == *only && binding.imaginary == 0;
    if (most) return binding.value.number <= *most;
    return !multiple_of || (whole >= 0 && whole % multiple_of == 0);
  }
};

// The shape that a plan was made for. Keeps no pointer into the plan.
class CompiledShape {
 public:
  CompiledShape() = default;
  explicit CompiledShape(const Plan& plan)
      : precision_(plan.precision),
        always_aligned_(plan.meta.always_aligned.begin(), plan.meta.always_aligned.end()),
        has_fixed_arguments_(has_fixed_arguments(plan)) {
    for (const Value& array : plan.meta.element_bytes)
      element_bytes_.emplace(array.name, array.integer());
    for (const Field& field : plan.fields) {
      const Value own = value_of(field, plan.shape);
      for (std::string_view name : {field.name, field.group})
        if (!name.empty())
          fields_.push_back(
              {std::string(name), std::string(own.text), own.integer(), is_range(field, own)});
    }
  }

  bool has_field(std::string_view name) const { return find(name) != nullptr; }

  // Whether `given` names a field that is compiled in with another value.
  bool contradicts(const Value& given) const {
    for (const Own& own : fields_)
      if (same_word(own.name, given.name) && !own.is_range &&
          (!same_word(own.text, given.text) || static_cast<double>(own.number) != given.number))
        return true;
    return false;
  }

  // The fields NAME_zero and NAME_one fix the number NAME, and `aligned` limits the offsets.
  Limit limit_of(const std::string& name) const {
    for (const auto& [suffix, number] : {std::pair("_zero", 0), std::pair("_one", 1)})
      if (const Own* field = find(name + suffix); field && field->number == 1)
        return {number, 0,
                "this plan takes only " + name + "=" + std::to_string(number) +
                    "; tune and look up the shape with " + field->name + "=0"};
    const std::string_view array = array_of_offset(name);
    const Own* aligned = find("aligned");
    if (array.empty() || !aligned) return {};
    const bool is_always = std::count(always_aligned_.begin(), always_aligned_.end(), array) != 0;
    if (!aligned->number && !is_always) return {{}, 1, name + " must not be negative"};
    const long long multiple = 16 / std::clamp(element_bytes(array), 1LL, 16LL);
    const std::string fix =
        is_always ? "move the " + std::string(array) : "tune and look up the shape with aligned=0";
    return {{},
            multiple,
            name + " must be a multiple of " + std::to_string(multiple) +
                " (16 bytes) from 0 up; " + fix};
  }

  // For a number that a kernel from a source was tuned with. If it is one of the shape's sizes,
  // the launch covers no more than that.
  Limit limit_of_tuned(const std::string& name, const Value& tuned) const {
    const Own* field = find(name);
    if (!field || static_cast<double>(field->number) != tuned.number) return {};
    return {{},
            0,
            "this plan's launch covers only " + name + "=" + std::to_string(field->number) +
                "; tune and look up the larger shape",
            tuned.number};
  }

  // For a name that is no argument of the plan. It passes only if it asks for nothing new.
  // `others` lists the plan's arguments of its kind.
  Status check_absent(const Binding& binding, const std::string& others) const {
    const std::string name(binding.value.name);
    const Own* field = find(name);
    if (binding.is_memory) {
      if (!binding.memory) return Done{};
      if (field && field->text.empty() && !field->number)
        return input_error("this plan has no " + name + "; tune and look up the shape with " +
                           name + "=1");
    } else if (field) {
      if (field->is_range) return input_error(name + " is a size of the shape; give it to resize");
      if (!contradicts(binding.value)) return Done{};
      return input_error("this plan has another " + name +
                         " compiled in; tune and look up the shape with " + name + "=" +
                         std::to_string(binding.value.integer()));
    } else if (!array_of_offset(name).empty() && binding.value.number == 0) {
      return Done{};
    }
    if (!has_fixed_arguments_ && !changes_result(binding)) return Done{};
    return input_error("this plan has no " + std::string(binding.is_memory ? "buffer" : "number") +
                       " named " + name + " (it has " + (others.empty() ? "none" : others) +
                       "); correct the name, or tune a shape that has this argument");
  }

 private:
  struct Own {
    std::string name, text;  // of a field or its group, and its value
    long long number;
    bool is_range;
  };

  std::vector<Own> fields_;
  std::string precision_;
  std::vector<std::string> always_aligned_;
  std::map<std::string, long long, std::less<>> element_bytes_;
  bool has_fixed_arguments_ = true;

  const Own* find(std::string_view name) const {
    for (const Own& own : fields_)
      if (same_word(own.name, name)) return &own;
    return nullptr;
  }

  long long element_bytes(std::string_view array) const {
    if (const auto own = element_bytes_.find(array); own != element_bytes_.end())
      return own->second;
    if (precision_ == "fp16" || precision_ == "bf16") return 2;
    if (precision_ == "fp64" || precision_ == "complex64") return 8;
    return precision_ == "complex128" ? 16 : 4;
  }
};

}  // namespace detail
}  // namespace tuned

#endif
