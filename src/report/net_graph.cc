#include "report/net_graph.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/html.h"

namespace lamina {
namespace {

constexpr int kWidth = 230;
constexpr int kHeight = 54;
constexpr int kAcross = 250;
constexpr int kDown = 76;
constexpr int kMargin = 10;
constexpr int kDetour = 44;  // Room for the edges that pass a row by.

constexpr const char* kStyle =
    R"(.net{--box:#fff;--ink:#1c2330;--soft:#667085;--edge:#98a2b3;--fused:#16966b;--ends:#2f6fde;font:11px system-ui,sans-serif}
@media (prefers-color-scheme:dark){.net{--box:#232a36;--ink:#e6e9ef;--soft:#97a0b1;--edge:#5d6879;--fused:#4cc99a;--ends:#6ea0ff}}
.net rect{fill:var(--box);stroke:var(--edge)}.net path{fill:none;stroke:var(--edge);stroke-width:1.3}
.net text{fill:var(--soft);text-anchor:middle}.net .name{fill:var(--ink);font-size:13px;font-weight:600}
.net .fused rect{stroke:var(--fused);stroke-width:1.6}.net .end rect{stroke:var(--ends);stroke-width:1.6})";

struct Box {
  const Node* node;
  std::vector<int> sources{};
  std::string types{};
  int64_t params = 0;
  int row = 0;
  int x = 0;  // Of its middle, from the graph's.
};

std::vector<Box> BoxesOf(const Plan& plan, size_t most) {
  std::vector<Box> boxes;
  std::map<int, int> maker, box_of;  // By tensor, and by node.
  for (int n = 0; n < std::ssize(plan.nodes) && boxes.size() < most; ++n) {
    const Node& node = plan.nodes[n];
    if (node.state == Node::State::kAbsorbed) continue;
    Box box{&node};
    for (const int tensor : node.sources) {
      // An edge for the labels would run down the whole net.
      if (!maker.contains(tensor) || plan.tensors[tensor].labels) continue;
      box.sources.push_back(maker[tensor]);
      box.row = std::max(box.row, boxes[maker[tensor]].row + 1);
    }
    const bool inserted = std::ranges::any_of(
        plan.inserted, [&](const LayerSpec& layer) { return &layer == node.spec; });
    const bool shown = !inserted || box.sources.empty();
    for (const int tensor : node.outputs)
      maker[tensor] = shown ? static_cast<int>(boxes.size()) : box.sources[0];
    if (!shown) continue;
    box_of[n] = static_cast<int>(boxes.size());
    boxes.push_back(std::move(box));
  }
  for (const LayerSummary& summary : plan.summaries) {
    if (!box_of.contains(summary.node)) continue;
    Box& box = boxes[box_of[summary.node]];
    box.types += (box.types.empty() ? "" : " + ") + summary.spec->type;
    box.params += summary.params;
  }
  return boxes;
}

// Each row is centred, in the order of what its boxes read. Returns the most boxes in one.
size_t Arrange(std::vector<Box>& boxes) {
  std::map<int, std::vector<Box*>> rows;
  for (Box& box : boxes) rows[box.row].push_back(&box);
  size_t widest = 1;
  for (auto& [index, row] : rows) {
    std::ranges::stable_sort(row, {}, [&](const Box* box) {
      return box->sources.empty() ? 0 : boxes[box->sources[0]].x;
    });
    for (int i = 0; i < std::ssize(row); ++i)
      row[i]->x = (2 * i + 1 - static_cast<int>(row.size())) * kAcross / 2;
    widest = std::max(widest, row.size());
  }
  return widest;
}

std::string Edge(const Box& from, const Box& to) {
  const int top = from.row * kDown + kHeight;
  const int bottom = to.row * kDown;
  if (to.row == from.row + 1) {
    return fmt::format(R"(<path d="M{0} {1}C{0} {2} {3} {2} {3} {4}l-3 -5m3 5l3 -5"/>)", from.x,
                       top, (top + bottom) / 2, to.x, bottom);
  }
  const int side = from.x < 0 ? -1 : 1;
  const int lane = side * (std::max(side * from.x, side * to.x) + kWidth / 2 + kDetour);
  return fmt::format(R"(<path d="M{} {}C{} {} {} {} {} {}l{} -4m{} 4l{} 3"/>)",
                     from.x + side * kWidth / 2, top - kHeight / 2, lane, top - kHeight / 2, lane,
                     bottom + kHeight / 2, to.x + side * kWidth / 2, bottom + kHeight / 2, 4 * side,
                     -4 * side, 5 * side);
}

std::string Draw(const Plan& plan, const Box& box) {
  const Node& node = *box.node;
  std::string facts = node.outputs.empty() || node.spec->role == Role::kLoss
                          ? ""
                          : plan.tensors[node.outputs[0]].spec.shape.ToString();
  if (box.params > 0) facts += " · " + Plural(box.params, "param");
  if (facts.empty()) facts = node.fusion;
  const auto line = [](int y, const char* style, const std::string& text, size_t most) {
    return fmt::format(R"(<text y="{}"{}>{}</text>)", y, style,
                       html::Escaped(html::Shortened(text, most)));
  };
  const char* style = !node.fusion.empty()              ? "fused"
                      : node.spec->role != Role::kOther ? "end"
                                                        : "plain";
  return fmt::format(
      R"svg(<g class="{}" transform="translate({} {})"><title>{}</title><rect x="{}" width="{}" height="{}" rx="7"/>{}{}{}</g>)svg"
      "\n",
      style, box.x, box.row * kDown,
      html::Escaped(fmt::format("{}: {}{}", node.name, node.variant,
                                node.fusion.empty() ? "" : ", by " + node.fusion)),
      -kWidth / 2, kWidth, kHeight, line(18, R"( class="name")", node.name, 27),
      line(33, "", box.types, 36), line(47, "", facts, 38));
}

}  // namespace

std::string NetGraphSvg(const Plan& plan, bool for_page) {
  constexpr size_t kMostOnPage = 400;
  std::vector<Box> boxes = BoxesOf(plan, for_page ? kMostOnPage : SIZE_MAX);
  const int width = static_cast<int>(Arrange(boxes)) * kAcross + 2 * kDetour;
  const int height = std::ranges::max(boxes, {}, &Box::row).row * kDown + kHeight + 2 * kMargin;
  std::string svg = fmt::format(
      R"(<svg{0} class="net" width="{1}" height="{2}" style="min-width:{6}px" viewBox="{3} {4} {1} {2}"><style>{5}</style>)"
      "\n",
      for_page ? "" : R"( xmlns="http://www.w3.org/2000/svg")", width, height, -width / 2, -kMargin,
      kStyle, width / 2);
  for (const Box& box : boxes) {
    for (const int source : box.sources) svg += Edge(boxes[source], box);
  }
  for (const Box& box : boxes) svg += Draw(plan, box);
  svg += "</svg>\n";
  return boxes.size() == kMostOnPage && for_page
             ? svg + "<p class=\"note\">For the rest, see lamina check --svg.</p>"
             : svg;
}

}  // namespace lamina
