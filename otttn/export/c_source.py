"""One C99 file that needs only the standard library."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from otttn.export.steps import Step

_KEYWORDS = (
    "auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|int|long|main|"
    "register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|"
    "asm|bool|true|false|typeof|linux|unix|abs|div|exit|free|printf|rand|time"
)
_MATHEMATICS = (
    "a?(sin|cos|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|[lt]?gamma|hypot|"
    "(fr|ld)exp|i?logb|log(10|1p|2)?|l{0,2}(rint|round)|modf|nan|nearbyint|next(after|toward)|pow|rem(ainder|quo)|"
    "scalbl?n|sqrt|trunc|[jy][01n]|finite|is(finite|inf|nan|normal)|signbit|INFINITY|NAN"
)
_CONTRACT = """\
/* out[k] = row[k] + the sum over i and j of a[i] b[j] matrix[i][j][k]; no b counts as 1, and no row as 0. */
static void {name}_contract(
    const double *a, int a_size, const double *b, int b_size, const double *matrix, const double *row,
    double *out, int size)
{{
    for (int k = 0; k < size; k++) out[k] = 0.0;
    for (int i = 0; i < a_size; i++)
        for (int j = 0; j < b_size; j++, matrix += size) {{
            const double product = b ? a[i] * b[j] : a[i];
            for (int k = 0; k < size; k++) out[k] += product * matrix[k];
        }}
    for (int k = 0; row && k < size; k++) out[k] += row[k];
}}
"""


def _quoted(text: str) -> str:
    """So that no name ends the comment that holds it, or makes a trigraph."""
    return json.dumps(text).replace("*", r"\u002a").replace("??", r"?\u003f")


def _listed(values: Iterable[str], indent: int) -> str:
    return textwrap.fill(", ".join(values), 116, initial_indent=" " * indent, subsequent_indent=" " * indent)


class _Writer:
    """A number that is used once stays inside the expression that uses it."""

    def __init__(self, name: str, steps: Sequence[Step]) -> None:
        self._name, self._last, self._texts = name, steps[-1], {steps[0]: "x"}
        self._uses = Counter(operand for step in steps for operand in step.operands)
        self._tables: dict[bytes, str] = {}
        self.declarations: list[str] = []
        self.body: list[str] = []
        for step in steps[1:]:
            operands = [self._texts[each] if isinstance(each, Step) else repr(float(each)) for each in step.operands]
            self._texts[step] = (self._vector if step.width else self._number)(step, operands)

    def _table(self, values: np.ndarray) -> str:
        if (key := values.tobytes()) not in self._tables:
            self._tables[key] = name = f"{self._name}_table{len(self._tables)}"
            numbers = _listed(map(repr, values.ravel().tolist()), 4)
            self.declarations.append(f"static const double {name}[] = {{\n{numbers}\n}};")
        return self._tables[key]

    def _number(self, step: Step, operands: Sequence[str]) -> str:
        if step.kind == "entry":
            return f"{operands[0]}[{step.operands[1]}]"
        if step.kind == "lookup":
            text = f"{self._table(step.tables[0])}[(int) {operands[0]}]"
        elif step.kind == "if_less":
            text = "({} < {} ? {} : {})".format(*operands)
        else:
            text = f"{step.kind}({operands[0]})" if len(operands) == 1 else f"({operands[0]} {step.kind} {operands[1]})"
        if self._uses[step] == 1:
            return text
        self.body.append(f"const double v{len(self.body)} = {text};")
        return f"v{len(self.body) - 1}"

    def _vector(self, step: Step, operands: Sequence[str]) -> str:
        out, sizes = "y", [each.width for each in step.operands if isinstance(each, Step)]
        if step is not self._last:
            self.body.append(f"double {(out := f'v{len(self.body)}')}[{step.width}];")
        if step.kind == "stack":
            self.body += [f"{out}[{place}] = {text};" for place, text in enumerate(operands)]
        elif step.kind == "outer":
            product = f"{operands[0]}[k / {sizes[1]}] * {operands[1]}[k % {sizes[1]}]"
            self.body.append(f"for (int k = 0; k < {step.width}; k++) {out}[k] = {product};")
        else:
            (matrix, row), factors = step.tables, [*(f"{each}, {size}" for each, size in zip(operands, sizes)), "0, 1"]
            arguments = [
                *factors[:2],
                self._table(matrix),
                self._table(row) if row.any() else "0",
                out,
                str(step.width),
            ]
            self.body.append(f"{self._name}_contract({', '.join(arguments)});")
        return out


def c_source(
    steps: Sequence[Step],
    name: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    labels: Mapping[int, Mapping[str, float]],
) -> bytes:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or re.fullmatch(f"{_KEYWORDS}|({_MATHEMATICS})[fl]?", name):
        raise ValueError(
            f"The file's stem, {name!r}, names the C function. It must be a letter followed by letters, digits or "
            "underscores, and no word that C uses itself."
        )
    writer, legend = _Writer(name, steps), ["A tree tensor network metamodel, written by otttn.", ""]
    for index, text in enumerate(inputs):
        codes = ", ".join(f"{code!r} for {_quoted(label)}" for label, code in labels.get(index, {}).items())
        legend.append(f"x[{index}]  {_quoted(text)}" + f": {codes}" * bool(codes))
    legend += [f"y[{index}]  {_quoted(text)}" for index, text in enumerate(outputs)]
    head = ["/*", *(f" * {line}".rstrip() for line in legend), " */", "#include <math.h>", ""]
    signature, body = f"void {name}(const double *x, double *y)", [f"    {line}" for line in writer.body]
    lines = [*head, f"{signature};", "", *writer.declarations, "", _CONTRACT.format(name=name), signature, "{", *body]
    return "\n".join([*lines, "}", ""]).encode()
