package main

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// gap separates columns.
const gap = "  "

// table lines up text in columns, and leaves out those that are empty in every row.
type table struct {
	header []string // may be nil
	right  []int    // the columns that hold numbers
	indent string
	rows   []tableRow
}

type tableRow struct {
	look  style
	cells []string
}

// add appends a row, and makes its cells safe for a terminal.
func (t *table) add(look style, cells ...string) {
	row := tableRow{look: look}
	for _, cell := range cells {
		row.cells = append(row.cells, safe(cell))
	}
	t.rows = append(t.rows, row)
}

func (t *table) render(paint paint) string {
	var out strings.Builder
	_ = t.write(&out, paint) // a Builder does not fail
	return out.String()
}

// write prints the table. A table without rows prints nothing, not even its header.
func (t *table) write(to io.Writer, paint paint) error {
	if t.rows == nil {
		return nil
	}
	widths := t.widths()
	rows := t.rows
	if t.header != nil {
		rows = append([]tableRow{{faint, t.header}}, rows...)
	}
	out := bufio.NewWriter(to)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row.cells {
			if widths[i] == 0 {
				continue
			}
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if slices.Contains(t.right, i) {
				line.WriteString(padding + cell + gap)
			} else {
				line.WriteString(cell + padding + gap)
			}
		}
		text := paint(row.look, strings.TrimRight(line.String(), " "))
		_, _ = out.WriteString(t.indent + text + "\n") // Flush reports a failure
	}
	return out.Flush()
}

func (t *table) widths() map[int]int {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row.cells {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	for i, title := range t.header {
		if widths[i] > 0 {
			widths[i] = max(widths[i], uniseg.StringWidth(title))
		}
	}
	return widths
}

// width returns the width of the whole table in terminal columns.
func (t *table) width() int {
	total := len(t.indent) - len(gap)
	for _, width := range t.widths() {
		if width > 0 {
			total += width + len(gap)
		}
	}
	return total
}

// drop empties a column, so that it is left out.
func (t *table) drop(column int) {
	for _, row := range t.rows {
		row.cells[column] = ""
	}
}

// shorten cuts the start off a column's cells, where names are most alike, until the table fits width.
func (t *table) shorten(column, width int) {
	const mark = "…"
	const least = 12
	most := max(least, t.widths()[column]-(t.width()-width))
	for _, row := range t.rows {
		cell := row.cells[column]
		excess := uniseg.StringWidth(cell) - most
		if excess <= 0 {
			continue
		}
		for excess >= 0 {
			var cut int
			_, cell, cut, _ = uniseg.FirstGraphemeClusterInString(cell, -1)
			excess -= cut
		}
		row.cells[column] = mark + cell
	}
}
