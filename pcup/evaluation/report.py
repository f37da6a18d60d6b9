"""Results as one HTML page that needs no other file and runs no script."""

from base64 import b64encode
from html import escape
from itertools import groupby

import numpy as np

from pcup.evaluation.results import HeatMaps, Results, Table
from pcup.pictures.heat import SIZE, ramp

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #20242a; background: #fff; max-width: 1180px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.8em }
h3 { font-size: 1em; margin: 0; padding: .6em 0 .2em }
section { border-top: 1px solid #d5d9de; margin-top: 1em }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; white-space: nowrap } .label { text-align: left }
thead { border-bottom: 2px solid } tfoot { border-top: 2px solid; font-weight: bold }
tbody tr:nth-child(even) { background: #f3f5f7 }
.errors { background: #fff0ee; border-left: 4px solid #c92a2a; padding: .1em 1em }
.maps { display: flex; flex-wrap: wrap; gap: 0 2em }
figure { margin: .4em 0; max-width: 360px } img { max-width: 100%; height: auto } figcaption { text-align: center }
.key, .convention { color: #555c66 } .key { margin: 0 }
.ramp { display: inline-block; width: 9em; height: .8em }
"""


def to_html(results: Results) -> str:
    stops = ", ".join(f"rgb({r:.0f} {g:.0f} {b:.0f})" for r, g, b in 255 * ramp(np.linspace(0, 1, 9)))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">',
        f"<title>pcup eval: {escape(results.title)}</title>",
        f"<style>{STYLE}.ramp {{ background: linear-gradient(to right, {stops}) }}</style><h1>pcup eval</h1>",
    ]
    if results.errors:
        parts.append(
            f'<div class="errors"><p><b>Incomplete.</b> Not scored:</p><ul>{_items(results.errors)}</ul></div>'
        )
    parts += map(_table, results.tables())
    parts.append(f'<ul class="convention">{_items(results.convention)}</ul><h2>Heat maps, in the files\' units</h2>')
    for name, group in groupby(results.heat_maps, lambda maps: maps.name):
        parts.append(f'<section><h3>{escape(name)}</h3><div class="maps">{"".join(map(_maps, group))}</div></section>')
    return "\n".join([*parts, "</html>\n"])


def _items(lines: list[str]) -> str:
    return "".join(f"<li>{escape(line)}</li>" for line in lines)


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str = "td") -> str:
        kinds = table.labels * [' class="label"'] + (len(cells) - table.labels) * [""]
        tagged = (f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(tagged)}</tr>"

    return (
        f'<h2>{escape(table.title)}</h2><div class="scroll"><table><thead>{row(table.headings, "th")}</thead>'
        f"<tbody>{''.join(map(row, table.body))}</tbody><tfoot>{''.join(map(row, table.footer))}</tfoot></table></div>"
    )


def _maps(maps: HeatMaps) -> str:
    figures = "".join(
        f'<figure><img width="{SIZE[0] // 2}" height="{SIZE[1] // 2}" alt="{escape(f"{maps.name}: {maps.meaning}")}" '
        f'src="data:image/jpeg;base64,{b64encode(picture).decode()}"><figcaption>{escape(method)}</figcaption></figure>'
        for method, picture in maps.pictures.items()
    )
    key = f'{escape(maps.meaning)}<br>0 <span class="ramp"></span> {maps.top:.3g} or more'
    return f'<div><p class="key">{key}</p><div class="maps">{figures}</div></div>'
