/* The fixed parts of the SVG flame graph. Each box is a nested <svg>, which clips its label, and
 * has its left edge and weight as `data-x` and `data-w`. Names reach the script only as text nodes.
 */
#ifndef DPROF_EXPORT_SVG_PAGE_H
#define DPROF_EXPORT_SVG_PAGE_H

#define SVG_STYLE                                                                                  \
    "text{font:12px monospace;fill:#000;pointer-events:none}\n"                                    \
    "#title{font:bold 15px sans-serif}\n"                                                          \
    "#boxes svg{cursor:pointer}\n"                                                                 \
    "#boxes rect{width:100%;height:15px;stroke:#fff;stroke-width:.5px}\n"                          \
    "#boxes svg:hover rect{stroke:#000}\n"                                                         \
    "#boxes .match rect{fill:#e6e}\n"                                                              \
    "#boxes .above{opacity:.55}\n"                                                                 \
    "#boxes .hidden,#boxes .thin text{display:none}\n"                                             \
    "input{font:12px monospace;width:210px}\n"

#define SVG_SCRIPT                                                                                 \
    "const part = id => document.getElementById(id);\n"                                            \
    "const boxes = Array.from(part('boxes').children, node => ({\n"                                \
    "  node, x: +node.dataset.x, w: +node.dataset.w, y: +node.getAttribute('y'),\n"                \
    "  name: node.lastElementChild.textContent, hint: node.firstElementChild.textContent}));\n"    \
    "const all = boxes[0], usual = part('detail').textContent;\n"                                  \
    "function zoom(top) {\n"                                                                       \
    "  for (const box of boxes) {\n"                                                               \
    "    const start = Math.max(box.x, top.x), end = Math.min(box.x + box.w, top.x + top.w);\n"    \
    "    const share = (end - start) / top.w;\n"                                                   \
    "    box.node.classList.toggle('hidden', share <= 0);\n"                                       \
    "    box.node.classList.toggle('above', box.y < top.y);\n"                                     \
    "    box.node.classList.toggle('thin', share * innerWidth < 20);\n"                            \
    "    if (share <= 0) continue;\n"                                                              \
    "    box.node.setAttribute('x', 100 * (start - top.x) / top.w + '%');\n"                       \
    "    box.node.setAttribute('width', 100 * share + '%');\n"                                     \
    "  }\n"                                                                                        \
    "}\n"                                                                                          \
    "function search() {\n"                                                                        \
    "  const text = part('search').value;\n"                                                       \
    "  let pattern = null, sum = 0, end = 0;\n"                                                    \
    "  try { pattern = new RegExp(text, text == text.toLowerCase() ? 'i' : ''); } catch {}\n"      \
    "  for (const box of boxes) {\n"                                                               \
    "    const matches = text != '' && box != all &&\n"                                            \
    "      (box.name.includes(text) || (pattern != null && pattern.test(box.name)));\n"            \
    "    box.node.classList.toggle('match', matches);\n"                                           \
    "    if (matches && box.x >= end) { sum += box.w; end = box.x + box.w; }\n"                    \
    "  }\n"                                                                                        \
    "  part('matched').textContent =\n"                                                            \
    "    text ? 'matches ' + (100 * sum / (all.w || 1)).toFixed(1) + '%' : '';\n"                  \
    "}\n"                                                                                          \
    "for (const box of boxes) {\n"                                                                 \
    "  box.node.onclick = () => zoom(box);\n"                                                      \
    "  box.node.onmouseenter = () => { part('detail').textContent = box.hint; };\n"                \
    "  box.node.onmouseleave = () => { part('detail').textContent = usual; };\n"                   \
    "}\n"                                                                                          \
    "part('search').oninput = search;\n"                                                           \
    "onkeydown = event => {\n"                                                                     \
    "  if (event.key == 'Escape') { part('search').value = ''; search(); zoom(all); }\n"           \
    "  if (event.key == '/' && event.target != part('search')) {\n"                                \
    "    event.preventDefault();\n"                                                                \
    "    part('search').focus();\n"                                                                \
    "  }\n"                                                                                        \
    "};\n"

#endif
