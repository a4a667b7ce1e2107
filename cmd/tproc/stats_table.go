package main

import (
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/analysis"
)

// The columns of the table of several tensors.
const (
	fileColumn = iota
	nameColumn
	typeColumn
	shapeColumn
	minColumn
	maxColumn
	meanColumn
	stdColumn
	zerosColumn
	nanColumn
	infColumn
	histogramColumn
)

// In a table that would not fit, histograms have this many marks and floats this many digits.
const briefMarks, briefDigits = 10, 3

// statsTable fits width by giving up digits, then columns, which it names, and last the start of names.
func statsTable(tensors []*analysis.Statistics, width int) (t *table, dropped []string) {
	if t = wholeStatsTable(tensors, false); t.width() <= width {
		return t, nil
	}
	t = wholeStatsTable(tensors, true)
	for _, column := range []int{shapeColumn, typeColumn, zerosColumn, histogramColumn} {
		if t.width() > width {
			t.drop(column)
			dropped = append(dropped, t.header[column])
		}
	}
	t.shorten(fileColumn, width)
	t.shorten(nameColumn, width)
	return t, dropped
}

func wholeStatsTable(tensors []*analysis.Statistics, brief bool) *table {
	t := &table{
		header: []string{"file", "tensor", "type", "shape", "min", "max", "mean", "std", "zeros", "nan", "inf", "histogram"},
		right:  []int{minColumn, maxColumn, meanColumn, stdColumn, zerosColumn, nanColumn, infColumn},
	}
	marks, text := maxBins, analysis.Number.String
	if brief {
		marks, text = briefMarks, briefNumber
	}
	var severalFiles, anyNaN, anyInf bool
	for _, s := range tensors {
		cells, infinite := make([]string, len(t.header)), s.PosInf+s.NegInf
		copy(cells, []string{s.File, s.Name, s.Type.String(), s.Shape.String()})
		if s.Skipped == "" {
			copy(cells[zerosColumn:], []string{strconv.FormatInt(s.Zeros, 10), strconv.FormatInt(s.NaN, 10), strconv.FormatInt(infinite, 10)})
		} else {
			cells[minColumn] = "not numbers"
		}
		if s.Spread != nil {
			copy(cells[minColumn:], []string{text(s.Min), text(s.Max), text(analysis.Number{Float: s.Mean}), text(analysis.Number{Float: s.Deviation})})
			cells[histogramColumn] = sparkline(s.Histogram.Counts, marks)
		}
		t.add(alarmAt(s.NaN+infinite), cells...)
		severalFiles, anyNaN, anyInf = severalFiles || s.File != tensors[0].File, anyNaN || s.NaN > 0, anyInf || infinite > 0
	}
	for column, tells := range map[int]bool{fileColumn: severalFiles, nanColumn: anyNaN, infColumn: anyInf} {
		if !tells {
			t.drop(column)
		}
	}
	return t
}

func briefNumber(n analysis.Number) string {
	if n.Integer != "" {
		return n.Integer
	}
	return strconv.FormatFloat(float64(n.Float), 'g', briefDigits, 64)
}

// sparkline draws up to marks marks, each for the fullest of some neighbouring bins.
func sparkline(counts []int32, marks int) string {
	levels, most := []rune(" ▁▂▃▄▅▆▇█"), slices.Max(counts)
	var line []rune
	for bins := range slices.Chunk(counts, (len(counts)+marks-1)/marks) {
		line = append(line, levels[scaled(slices.Max(bins), most, len(levels)-1)])
	}
	return string(line)
}
