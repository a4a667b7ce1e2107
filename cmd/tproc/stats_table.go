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

// A table that is too wide for the terminal is drawn in a brief form.
const (
	briefMarks  = 10 // characters in a histogram
	briefDigits = 3  // significant digits of a float
)

// statsTable builds the table of several tensors. To fit width it first prints fewer digits, then drops columns, whose
// titles it returns, and last cuts the start off names.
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
	marks := maxBins
	text := analysis.Number.String
	if brief {
		marks = briefMarks
		text = briefNumber
	}
	var severalFiles, anyNaN, anyInf bool
	for _, s := range tensors {
		cells := make([]string, len(t.header))
		infinite := s.PosInf + s.NegInf
		copy(cells, []string{s.File, s.Name, s.Type.String(), s.Shape.String()})
		if s.Skipped == "" {
			cells[zerosColumn] = strconv.FormatInt(s.Zeros, 10)
			cells[nanColumn] = strconv.FormatInt(s.NaN, 10)
			cells[infColumn] = strconv.FormatInt(infinite, 10)
		} else {
			cells[minColumn] = "not numbers"
		}
		if s.Spread != nil {
			cells[minColumn] = text(s.Min)
			cells[maxColumn] = text(s.Max)
			cells[meanColumn] = text(analysis.Number{Float: s.Mean})
			cells[stdColumn] = text(analysis.Number{Float: s.Deviation})
			cells[histogramColumn] = sparkline(s.Histogram.Counts, marks)
		}
		t.add(alarmAt(s.NaN+infinite), cells...)
		severalFiles = severalFiles || s.File != tensors[0].File
		anyNaN = anyNaN || s.NaN > 0
		anyInf = anyInf || infinite > 0
	}
	for column, needed := range map[int]bool{fileColumn: severalFiles, nanColumn: anyNaN, infColumn: anyInf} {
		if !needed {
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

// sparkline draws a histogram in at most marks characters. Each shows the fullest of the neighbouring bins it covers.
func sparkline(counts []int32, marks int) string {
	levels := []rune(" ▁▂▃▄▅▆▇█")
	most := slices.Max(counts)
	var line []rune
	for bins := range slices.Chunk(counts, (len(counts)+marks-1)/marks) {
		line = append(line, levels[scaled(slices.Max(bins), most, len(levels)-1)])
	}
	return string(line)
}
