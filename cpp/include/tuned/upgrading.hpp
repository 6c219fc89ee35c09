// What a plan in a database of schema 1 lacks: the counterpart of tuner/store/upgrading.py.
// This reader never writes, so it cannot migrate the file.
#ifndef TUNED_UPGRADING_HPP
#define TUNED_UPGRADING_HPP

#include "stored.hpp"

namespace tuned::detail {

// Schema 1 kept `meta` as comments at the start of the first source, and had no array types.
inline Meta upgraded_meta(const Plan& plan, Arena& arena) {
  Meta meta;
  std::string_view source = plan.steps[0].source[0];
  while (source.substr(0, 3) == "// ") {
    std::string_view line = take_word(source, '\n').substr(3);
    const std::string_view tag = take_word(line, ' ');
    if (tag == "opencl-tuner:") meta.has_label = meta.has_arguments = true;
    if (!meta.has_label) break;
    meta.is_recorded |= tag == "recorded:";
    std::vector<std::string_view> words;
    while (!line.empty()) words.push_back(take_word(line, ' '));
    if (tag == "arguments:") {
      meta.arguments = arena.keep(words);
      meta.has_arguments = !contains(meta.arguments, "-");
    }
  }

  const auto is_one_of = [&](std::string_view name, Span<std::string_view> texts) {
    const Value* value = plan.shape.find(name);
    return value && contains(texts, value->text);
  };
  std::vector<Value> element_bytes;
  if (plan.kernel == "gemm_quantized") {
    meta.is_usually_cold = true;
    meta.always_aligned = arena.keep(std::vector<std::string_view>{"weights"});
    element_bytes.emplace_back("weights", 1);
    if (is_one_of("zeros", {"packed"})) element_bytes.emplace_back("zero_points", 1);
  } else if (plan.kernel == "binary" && is_one_of("op", {"lt", "le", "gt", "ge", "eq", "ne"})) {
    element_bytes.emplace_back("out", 4);
  }
  meta.element_bytes = arena.keep(std::move(element_bytes));
  return meta;
}

}  // namespace tuned::detail

#endif
