package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tproc/tproc/analysis"
)

const (
	defaultBins, maxBins = 20, 200
	barWidth             = 48
)

func statsCommand(c *console) *cobra.Command {
	v := &viewer{console: c}
	cmd := &cobra.Command{
		Use:   "stats FILE...",
		Short: "Show min, max, mean, deviation, zeros, NaN and infinities, with a histogram",
		Long: `Read each tensor once and describe its values; for quantized tensors, the values
that the codes stand for. Min, max, mean and deviation cover the finite values.
FILE may also be a glob, a folder, an s3:// URL, or - for standard input.`,
		Example: `  tproc stats embeddings.npy
  tproc stats model.gguf --tensors 'blk.0.*' --plot first-layer.png
  tproc stats 'parts/*.npy' --join concat --json`,
		Args: wantArgs(1, math.MaxInt),
	}
	bins := cmd.Flags().Int("bins", defaultBins, "give the histogram up to `N` bins")
	cmd.Flags().StringVar(&v.picture, "plot", "", "draw the histograms into this PNG or SVG `FILE`")
	v.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error { return v.stats(cmd.Context(), paths, *bins) }
	return cmd
}

func (v *viewer) stats(ctx context.Context, paths []string, bins int) error {
	format, err := v.pictureFormat("plot", "png", "svg")
	if err != nil {
		return err
	}
	if bins < 1 || bins > maxBins {
		return usagef("--bins is %d; give 1 to %d", bins, maxBins)
	}
	catalog, err := v.catalog(ctx, paths)
	if err != nil {
		return err
	}
	defer catalog.Close()
	stop := v.watch(catalog)
	tensors, failures, err := analysis.Stats(ctx, catalog, bins)
	if stop(); err != nil {
		return err
	}
	var caption string
	if v.picture != "" && failures == nil {
		var plot []byte
		if plot, caption, err = analysis.Plot(tensors, format); err == nil {
			err = catalog.Publish(ctx, plot)
		}
		if err != nil {
			caption, failures = "", []error{err}
		}
	}
	return conclude(v, "tensors", tensors, failures, caption, func() error {
		if len(tensors) == 1 {
			return v.print(renderOne(tensors[0], painter(v.stdout)))
		}
		return statsTable(tensors).write(v.stdout, painter(v.stdout))
	})
}

func renderOne(s *analysis.Statistics, paint paint) string {
	text := fmt.Sprintf("%s: %s %v %v, %s\n", paint(bold, safe(s.File)), safe(s.Name), s.Type, s.Shape, countedValues(s.Count))
	facts := &table{indent: "  "}
	if s.Spread != nil {
		facts.add(plain, "min", s.Min.String())
		facts.add(plain, "max", s.Max.String())
		facts.add(plain, "mean", s.Mean.String())
		facts.add(plain, "std", s.Deviation.String())
	}
	facts.add(plain, "zeros", humanize.Comma(s.Zeros))
	facts.add(alarmAt(s.NaN), "nan", humanize.Comma(s.NaN))
	facts.add(alarmAt(s.PosInf), "+inf", humanize.Comma(s.PosInf))
	facts.add(alarmAt(s.NegInf), "-inf", humanize.Comma(s.NegInf))
	text += facts.render(paint)
	if s.Spread == nil {
		return text
	}
	text += "\n" + histogramTable(&s.Histogram).render(paint)
	if s.Histogram.Sampled {
		text += paint(faint, "  The histogram is of a sample of "+countedValues(int64(s.Histogram.Total()))+".") + "\n"
	}
	return text
}

func alarmAt(count int64) style {
	if count > 0 {
		return red
	}
	return plain
}

func histogramTable(h *analysis.Histogram) *table {
	t := &table{header: []string{"from", "share", ""}, right: []int{0, 1}, indent: "  "}
	labels, total, most := h.Labels(), float64(max(h.Total(), 1)), max(slices.Max(h.Counts), h.Below, h.Above)
	add := func(label string, count int32) {
		eighths := scaled(count, most, 8*barWidth)
		bar := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		t.add(plain, label, fmt.Sprintf("%.2f%%", 100*float64(count)/total), bar)
	}
	if h.Below > 0 {
		add("below", h.Below)
	}
	for bin, count := range h.Counts {
		add(labels[bin], count)
	}
	if h.Above > 0 {
		add(labels[len(h.Counts)]+" up", h.Above)
	}
	return t
}

// scaled rounds up, so that a bin with anything in it shows.
func scaled(count, most int32, steps int) int {
	return int(math.Ceil(float64(count) * float64(steps) / float64(max(most, 1))))
}

func sparkline(h *analysis.Histogram) string {
	levels, most := []rune(" ▁▂▃▄▅▆▇█"), slices.Max(h.Counts)
	line := make([]rune, len(h.Counts))
	for bin, count := range h.Counts {
		line[bin] = levels[scaled(count, most, len(levels)-1)]
	}
	return string(line)
}

func statsTable(tensors []*analysis.Statistics) *table {
	t := &table{
		header: []string{"file", "tensor", "type", "shape", "min", "max", "mean", "std", "zeros", "nan", "inf", "histogram"},
		right:  []int{4, 5, 6, 7, 8, 9, 10},
	}
	oneFile := !slices.ContainsFunc(tensors, func(s *analysis.Statistics) bool { return s.File != tensors[0].File })
	for _, s := range tensors {
		cells := []string{s.File, s.Name, s.Type.String(), s.Shape.String(), "", "", "", "", "", "", "", "not numbers"}
		if oneFile {
			cells[0] = ""
		}
		if s.Skipped == "" {
			copy(cells[8:], []string{strconv.FormatInt(s.Zeros, 10), strconv.FormatInt(s.NaN, 10), strconv.FormatInt(s.PosInf+s.NegInf, 10), ""})
		}
		if s.Spread != nil {
			copy(cells[4:], []string{s.Min.String(), s.Max.String(), s.Mean.String(), s.Deviation.String()})
			cells[11] = sparkline(&s.Histogram)
		}
		t.add(alarmAt(s.NaN+s.PosInf+s.NegInf), cells...)
	}
	return t
}
