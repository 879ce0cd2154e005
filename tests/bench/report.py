"""The results as the terminal shows them."""

from collections.abc import Iterator

from bench.figures import Figure, Results, duration
from bench.targets import ROWS


def progress(store: str, name: str, figure: Figure) -> str:
    row = ROWS[name]
    details = [
        f"wall {duration(figure.wall_s)}" if figure.wall_s else "",
        f"{row.against} {row.show(figure.base)}" if figure.base else "",
        figure.remark,
    ]
    line = f"  {store:6}{row.title:48}{row.show(figure.value):>10}"
    return f"{line}   {'; '.join(filter(None, details))}"


def verdicts(results: Results) -> Iterator[str]:
    yield f"{'':36}{'Puku':>10}{'against':>22}{'ratio':>7}  target"
    for name, row in ROWS.items():
        if name not in results or row.section == "limits":
            continue
        result = results[name]
        yardstick, ratio = row.yardstick(result), row.ratio_of(result)
        against = "" if yardstick is None else f"{row.against} {row.show(yardstick)}"
        yield (
            f"{row.title:36}{row.show(result.puku.value):>10}{against:>22}"
            f"{'' if ratio is None else f'{ratio:.3f}':>7}  {row.target():22}"
            f"{', '.join(row.misses(result)).upper() or 'met'}"
        )
        if result.kudu and result.kudu.answer != result.puku.answer:
            yield f"    Puku: {result.puku.answer}\n    Kudu: {result.kudu.answer}"
