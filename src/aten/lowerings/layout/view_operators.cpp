// The operators that give views, with their `_copy` and `_scatter` forms.
#include <algorithm>
#include <string>
#include <unordered_map>

#include "aten/lowerings/layout/common.h"
#include "aten/target.h"
#include "ops/arguments.h"

namespace onnxsmith::aten {
namespace layout {
namespace {

using Kind = View::Kind;
using Views = std::vector<View>;

constexpr int64_t kMostPieces = int64_t{1} << 20;

Value* shaped(const Call& call, std::string_view name) {
  return call[name].get<Complex>() != nullptr ? real_part(call[name]) : call.tensor(name);
}

Value* base_of(const Call& call) { return shaped(call, call.has("A") ? "A" : "self"); }

int64_t axis_of(const Shape& base, int64_t axis) {
  return ops::normalize_axis(axis, std::ssize(base));
}

// reshaping

/// Works out the size that is given as -1.
Shape fill_in(Shape sizes, const Expr& total) {
  const auto open = std::ranges::find(sizes, Expr(-1));
  if (open == sizes.end()) return sizes;
  *open = 1;
  const Expr others = sym::product(sizes);
  const auto exact = sym::exact_div(total, others);
  *open = exact ? *exact : sym::floor_div(total, others);
  return sizes;
}

View unchanged(const Shape& base, const Call& /*call*/) { return {.shape = base}; }

View reshape(const Shape& base, const Call& call) {
  if (call.has("dtype")) {
    return {.kind = Kind::Retype, .shape = base, .dtype = call.dtype("dtype", DType::Unknown)};
  }
  if (call.has("other")) return {.shape = shaped(call, "other")->shape()};
  return {.shape = fill_in(call.sizes(call.has("size") ? "size" : "shape"), sym::product(base))};
}

View flatten(const Shape& base, const Call& call) {
  if (base.empty()) return {.shape = {1}};
  const auto first = base.begin() + axis_of(base, call.integer("start_dim", 0));
  const auto end = base.begin() + axis_of(base, call.integer("end_dim", -1)) + 1;
  if (first >= end) fail("start_dim comes after end_dim");
  Shape shape(base.begin(), first);
  shape.push_back(sym::product({first, end}));
  shape.insert(shape.end(), end, base.end());
  return {.shape = shape};
}

View unflatten(const Shape& base, const Call& call) {
  const int64_t axis = axis_of(base, call.integer("dim"));
  const Shape sizes = fill_in(call.sizes("sizes"), base[axis]);
  Shape shape = base;
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return {.shape = shape};
}

View squeeze(const Shape& base, const Call& call) {
  const int64_t rank = std::ssize(base);
  Ints chosen = call.integers("dim", {});
  for (int64_t& axis : chosen) axis = wrap_axis(axis, rank);
  View view = {.kind = Kind::Squeeze};
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (is_one(base[axis]) && (!call.has("dim") || std::ranges::count(chosen, axis) > 0)) {
      view.axes.push_back(axis);
    } else {
      view.shape.push_back(base[axis]);
    }
  }
  return view;
}

View unsqueeze(const Shape& base, const Call& call) {
  const int64_t axis = ops::normalize_axis(call.integer("dim"), std::ssize(base) + 1);
  Shape shape = base;
  shape.insert(shape.begin() + axis, 1);
  return {.kind = Kind::Unsqueeze, .shape = shape, .axes = {axis}};
}

View expand(const Shape& base, const Call& call) {
  Shape shape = call.has("other") ? shaped(call, "other")->shape() : call.sizes("size");
  if (shape.size() < base.size()) fail("{} cannot lose axes by expanding", to_string(base));
  const size_t added = shape.size() - base.size();
  for (size_t i = 0; i < base.size(); ++i) {
    if (shape[added + i] == -1) shape[added + i] = base[i];
  }
  return {.kind = shape == base ? Kind::Reshape : Kind::Expand, .shape = shape};
}

// permuting

Ints natural_order(const Shape& base) { return ops::all_axes(std::ssize(base)); }

View permuted(const Shape& base, Ints order) {
  View view = {.kind = Kind::Permute};
  for (int64_t& axis : order) view.shape.push_back(base[axis = axis_of(base, axis)]);
  if (!std::ranges::is_permutation(order, natural_order(base))) {
    fail("{} is no order of {} axes", to_string(order), base.size());
  }
  view.axes = std::move(order);
  return view;
}

View swapped(const Shape& base, int64_t first, int64_t second) {
  Ints order = natural_order(base);
  if (base.size() > 1) std::swap(order[axis_of(base, first)], order[axis_of(base, second)]);
  return permuted(base, order);
}

View permute(const Shape& base, const Call& call) { return permuted(base, call.integers("dims")); }

View transpose(const Shape& base, const Call& call) {
  if (call.has("axis0")) return swapped(base, call.integer("axis0"), call.integer("axis1"));
  return swapped(base, call.integer("dim0"), call.integer("dim1"));
}

View transpose_matrices(const Shape& base, const Call& /*call*/) { return swapped(base, -2, -1); }

View reverse_axes(const Shape& base, const Call& /*call*/) {
  const Ints order = natural_order(base);
  return permuted(base, {order.rbegin(), order.rend()});
}

View move_axes(const Shape& base, const Call& call) {
  if (base.empty()) return {};
  const Ints from = call.integers("source");
  const Ints to = call.integers("destination");
  std::vector<std::optional<int64_t>> moved(base.size());
  Ints staying = natural_order(base);
  for (size_t i = 0; i < from.size(); ++i) {
    moved[axis_of(base, to.at(i))] = axis_of(base, from[i]);
    std::erase(staying, axis_of(base, from[i]));
  }
  Ints order;
  size_t next = 0;
  for (const auto& axis : moved) order.push_back(axis ? *axis : staying.at(next++));
  return permuted(base, order);
}

// taking parts

View sliced(const Shape& base, int64_t axis, const Expr& start, const Expr& end, int64_t step = 1) {
  if (step <= 0) fail("the step of a slice must be positive");
  View view = {
      .kind = Kind::Slice, .shape = base, .axes = {axis}, .start = start, .end = end, .step = step};
  view.shape[axis] = ops::pick({.start = start, .end = end, .step = step}, base[axis]).count;
  return view;
}

View selected(const Shape& base, int64_t axis, const Expr& index) {
  View view = {.kind = Kind::Select, .shape = base, .axes = {axis}, .start = index};
  view.shape.erase(view.shape.begin() + axis);
  return view;
}

View slice(const Shape& base, const Call& call) {
  return sliced(base, axis_of(base, call.integer("dim", 0)), call.size("start", 0),
                call.size("end", emit::kToEnd), call.integer("step", 1));
}

View narrow(const Shape& base, const Call& call) {
  const int64_t axis = axis_of(base, call.integer("dim"));
  Expr start = call.size("start");
  if (!sym::known_at_most(0, start)) {
    start = first_index(sliced(base, axis, start, emit::kToEnd), base);
  }
  return sliced(base, axis, start, start + call.size("length"));
}

View select(const Shape& base, const Call& call) {
  return selected(base, axis_of(base, call.integer("dim")), call.size("index"));
}

View diagonal(const Shape& base, const Call& call) {
  const int64_t first = call.has("A") ? -2 : 0;
  return diagonal_view(base, call.size("offset", 0), call.integer("dim1", first),
                       call.integer("dim2", first + 1));
}

View unfold(const Shape& base, const Call& call) {
  const int64_t axis = wrap_axis(call.integer("dimension"), std::ssize(base));
  View view = {.kind = Kind::Unfold, .shape = base, .axes = {axis}, .step = call.integer("step")};
  if (view.step <= 0) fail("the step of the windows must be positive");
  if (!base.empty()) view.shape[axis] = floor_div(base[axis] - call.size("size"), view.step) + 1;
  view.shape.push_back(call.size("size"));
  return view;
}

/// The interpreter has put the whole storage in place of `self`.
View as_strided(const Shape& base, const Call& call) {
  View view = {.kind = Kind::Strided,
               .shape = call.sizes("size"),
               .start = call.size("storage_offset", 0),
               .strides = call.sizes("stride")};
  if (view.strides.size() != view.shape.size()) fail("each size needs one stride");
  Expr last = view.start;
  for (size_t i = 0; i < view.shape.size(); ++i)
    last = last + (view.shape[i] - 1) * view.strides[i];
  const bool outside =
      sym::known_less(view.start, 0) || sym::known_at_most(sym::product(base), last);
  if (outside && sym::product(view.shape) != 0) {
    unsupported("it reaches elements of the storage that are not part of its input");
  }
  return view;
}

/// Of a contiguous tensor. What it would add is not initialized.
View resize(const Shape& base, const Call& call) {
  const Shape shape =
      call.has("the_template") ? call.tensor("the_template")->shape() : call.sizes("size");
  if (call.text("memory_format", "contiguous_format") != "contiguous_format" ||
      !sym::known_at_most(sym::product(shape), sym::product(base))) {
    unsupported("it may grow or reorder the tensor. Make a new one instead");
  }
  if (sym::product(shape) == sym::product(base)) return {.shape = shape};
  View view = {.kind = Kind::Strided, .shape = shape};
  for (auto size = shape.begin(); size != shape.end(); ++size) {
    view.strides.push_back(sym::product({size + 1, shape.end()}));
  }
  return view;
}

// cutting into pieces

/// The graph has a fixed number of results, so capture has made sure that this does not vary.
int64_t piece_count(const Expr& count) {
  const auto known = count.example();
  if (!known) unsupported("the number of pieces depends on the data");
  if (*known < 0 || *known > kMostPieces) fail("a tensor cannot be cut into {} pieces", *known);
  return *known;
}

Views pieces_of_sizes(const Shape& base, int64_t axis, const Shape& sizes) {
  Views pieces;
  Expr start = 0;
  for (const Expr& size : sizes) {
    pieces.push_back(
        {.kind = Kind::Slice, .shape = base, .axes = {axis}, .start = start, .end = start + size});
    pieces.back().shape[axis] = size;
    start = pieces.back().end;
  }
  return pieces;
}

/// The last piece takes the rest.
Views even_pieces(const Shape& base, int64_t axis, const Expr& size, int64_t count) {
  Shape sizes(std::max<int64_t>(count, 1), size);
  sizes.back() = base[axis] - size * (std::ssize(sizes) - 1);
  return pieces_of_sizes(base, axis, sizes);
}

Views split(const Shape& base, const Call& call) {
  const int64_t axis = axis_of(base, call.integer("dim", 0));
  const std::string_view name = call.has("split_sizes") ? "split_sizes" : "split_size";
  if (call[name].get<Datum::List>() != nullptr) {
    return pieces_of_sizes(base, axis, call.sizes(name));
  }
  const Expr size = call.size(name);
  return even_pieces(base, axis, size, size == 0 ? 1 : piece_count(ceil_div(base[axis], size)));
}

Views chunk(const Shape& base, const Call& call) {
  const int64_t axis = axis_of(base, call.integer("dim", 0));
  const int64_t asked = piece_count(call.size("chunks"));
  const Expr size = ceil_div(base[axis], asked);
  const bool as_asked = size == 0 || !size.example();
  return even_pieces(base, axis, size, as_asked ? asked : piece_count(ceil_div(base[axis], size)));
}

Views unbind(const Shape& base, const Call& call) {
  const int64_t axis = axis_of(base, call.integer("dim", 0));
  Views pieces;
  for (int64_t i = 0, count = piece_count(base[axis]); i < count; ++i) {
    pieces.push_back(selected(base, axis, i));
  }
  return pieces;
}

/// Each element of an int64 tensor that is not known becomes a symbol.
const Shape& elements_of(Value* tensor) {
  if (tensor->contents) return *tensor->contents;
  const int64_t count = piece_count(sym::product(tensor->shape()));
  if (count > ir::kMaxContents) unsupported("it has more than {} cuts", ir::kMaxContents);
  tensor->contents.emplace(count);
  for (Expr& element : *tensor->contents) element = Expr::unknown({});
  tensor->graph()->model().define_symbols(*tensor);
  return *tensor->contents;
}

Views split_sections(const Shape& base, int64_t axis, const Call& call) {
  std::optional<Shape> cuts;
  std::optional<Expr> sections;
  if (Value* tensor = call.optional_tensor("tensor_indices_or_sections")) {
    cuts = elements_of(tensor);
    if (tensor->rank() == 0) sections = cuts->front();
  } else if (call.has("sections")) {
    sections = call.size("sections");
  } else {
    cuts = call.sizes("indices");
  }

  if (sections) {
    const int64_t count = piece_count(*sections);
    Shape sizes;
    for (int64_t i = 0; i < count; ++i) sizes.push_back(ceil_div(base[axis] - i, count));
    return pieces_of_sizes(base, axis, sizes);
  }
  cuts->emplace_back(emit::kToEnd);
  Views pieces;
  for (size_t i = 0; i < cuts->size(); ++i) {
    pieces.push_back(sliced(base, axis, i == 0 ? 0 : (*cuts)[i - 1], (*cuts)[i]));
  }
  return pieces;
}

Views tensor_split(const Shape& base, const Call& call) {
  return split_sections(base, axis_of(base, call.integer("dim", 0)), call);
}

template <int64_t kAxis>
Views split_on(const Shape& base, const Call& call) {
  return split_sections(base, axis_of(base, base.size() == 1 ? 0 : kAxis), call);
}

// the table

/// One of the two is set.
struct Describer {
  View (*one)(const Shape& base, const Call& call) = nullptr;
  Views (*many)(const Shape& base, const Call& call) = nullptr;
};

const std::unordered_map<std::string_view, Describer>& describers() {
  static const auto all = [] {
    std::unordered_map<std::string_view, Describer> made;
    const auto add = [&](std::string_view names, Describer describer) {
      for (const std::string_view name : onnxsmith::split(names, ' ')) made[name] = describer;
    };
    add("alias detach lift lift_fresh positive resolve_conj resolve_neg", {unchanged});
    add("view _unsafe_view view_as reshape reshape_as _reshape_alias", {reshape});
    add("flatten ravel", {flatten});
    add("unflatten", {unflatten});
    add("squeeze", {squeeze});
    add("unsqueeze", {unsqueeze});
    add("expand expand_as broadcast_to", {expand});
    add("permute", {permute});
    add("transpose swapaxes swapdims", {transpose});
    add("t mT mH matrix_H adjoint", {transpose_matrices});
    add("numpy_T", {reverse_axes});
    add("movedim moveaxis", {move_axes});
    add("slice", {slice});
    add("narrow", {narrow});
    add("select", {select});
    add("diagonal linalg_diagonal", {diagonal});
    add("unfold", {unfold});
    add("as_strided", {as_strided});
    add("resize resize_as", {resize});
    add("split unsafe_split split_with_sizes unsafe_split_with_sizes", {.many = split});
    add("chunk unsafe_chunk", {.many = chunk});
    add("unbind", {.many = unbind});
    add("tensor_split", {.many = tensor_split});
    add("vsplit", {.many = split_on<0>});
    add("hsplit", {.many = split_on<1>});
    add("dsplit", {.many = split_on<2>});
    return made;
  }();
  return all;
}

const Describer& describer_of(const Call& call, std::string_view suffix) {
  std::string_view name = aten_name(call.target());
  if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  return describers().at(name);
}

/// Whether the pieces are slices that follow each other and cover their axis, as those of Split do.
bool is_partition(const Views& pieces, const Shape& base) {
  Expr next = 0;
  for (const View& piece : pieces) {
    if (piece.kind != Kind::Slice || piece.start != next) return false;
    next = next + piece.shape[piece.axes[0]];
  }
  return !pieces.empty() && next == base[pieces[0].axes[0]];
}

Datum lower_view(Builder& b, const Call& call) {
  const Array base(b, base_of(call));
  const Describer& describer = describer_of(call, "_copy");
  if (describer.one != nullptr) return read_view(describer.one(base.shape(), call), base);

  const Views pieces = describer.many(base.shape(), call);
  if (is_partition(pieces, base.shape())) {
    const int64_t axis = pieces[0].axes[0];
    Shape sizes;
    for (const View& piece : pieces) sizes.push_back(piece.shape[axis]);
    return emit::split(b, base.value(), axis, sizes);
  }
  Values results;
  for (const View& piece : pieces) results.push_back(read_view(piece, base).value());
  return results;
}

Datum lower_scatter_into_view(Builder& b, const Call& call) {
  const Array base = input(b, call);
  const View view = describer_of(call, "_scatter").one(base.shape(), call);
  return write_view(view, base, input_like(base, call, "src").expand(view.shape));
}

}  // namespace

void register_views(Registry& registry) {
  for (const auto& [name, describer] : describers()) {
    registry.add({formatted("aten.{}", name), formatted("aten.{}_copy", name)}, lower_view);
  }
  registry.add({"aten.slice_scatter", "aten.select_scatter", "aten.diagonal_scatter",
                "aten.as_strided_scatter"},
               lower_scatter_into_view);
}

}  // namespace layout

std::optional<std::vector<View>> views_of(const Call& call) {
  const auto found = layout::describers().find(aten_name(call.target()));
  if (found == layout::describers().end()) return std::nullopt;
  const auto [one, many] = found->second;
  const Shape& base = layout::base_of(call)->shape();
  return one != nullptr ? std::vector{one(base, call)} : many(base, call);
}

View diagonal_view(const Shape& base, const Expr& offset, int64_t first, int64_t second) {
  first = layout::axis_of(base, first);
  second = layout::axis_of(base, second);
  if (first == second) fail("a diagonal needs two different axes");
  View view = {.kind = View::Kind::Diagonal, .axes = {first, second}, .start = offset};
  for (int64_t axis = 0; axis < std::ssize(base); ++axis) {
    if (axis != first && axis != second) view.shape.push_back(base[axis]);
  }
  const Expr rows = base[first] - sym::max(-offset, 0);
  const Expr columns = base[second] - sym::max(offset, 0);
  view.shape.push_back(sym::max(sym::min(rows, columns), 0));
  return view;
}

}  // namespace onnxsmith::aten
