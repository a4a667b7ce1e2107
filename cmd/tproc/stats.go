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

	"github.com/tproc/tproc/internal/analysis"
)

const (
	defaultBins = 20
	maxBins     = 200
	barWidth    = 48
)

func statsCommand(c *console) *cobra.Command {
	v := &viewer{console: c}
	cmd := &cobra.Command{
		Use:   "stats FILE...",
		Short: "Show min, max, mean, deviation, zeros, NaN and infinities, with a histogram",
		Long: `Read each tensor once and describe its values; for quantized tensors, the values
that the codes stand for. Min, max, mean and deviation cover the finite values.
FILE may also be a glob, a folder, an s3:// URL, or - for standard input.
With --axis or --output, all the inputs are measured together.`,
		Example: `  tproc stats embeddings.npy
  tproc stats model.gguf --tensors 'blk.0.*' --plot first-layer.png
  tproc stats 'parts/*.npy' --join concat --json
  tproc stats train/ --axis -1 -o stats.npz`,
		Args: wantArgs(1, math.MaxInt),
	}
	bins := cmd.Flags().Int("bins", defaultBins, "give the histogram up to `N` bins")
	cmd.Flags().StringVar(&v.picture, "plot", "", "draw the histograms into this PNG or SVG `FILE`")
	axisText := cmd.Flags().String("axis", "", "measure each index of this `AXIS`, over all the inputs")
	output := cmd.Flags().StringP("output", "o", "", "save the statistics in this npz `FILE`, for normalize's like")
	const oneAxis = "name the one axis that is kept, as in --axis -1 for channels that come last"
	allowOnce(cmd, "axis", oneAxis)
	allowOnce(cmd, "output", "name one file")
	v.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		given := cmd.Flags().Changed
		switch {
		case !given("axis") && !given("output"):
			return v.stats(cmd.Context(), paths, *bins)
		case given("bins") || given("plot"):
			return usagef("--axis and --output give no histogram; leave out --bins and --plot")
		case given("output") && *output == "":
			return usagef("--output is empty; name a file, such as stats.npz")
		case !given("axis"):
			return v.channelStats(cmd.Context(), paths, nil, *output)
		}
		axis, err := strconv.Atoi(*axisText)
		if err != nil {
			return usagef("--axis is %q; %s", *axisText, oneAxis)
		}
		return v.channelStats(cmd.Context(), paths, &axis, *output)
	}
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
	inputs, err := v.find(ctx, paths)
	if err != nil {
		return err
	}
	defer inputs.Close()
	stop := v.watch(inputs)
	tensors, failures, err := analysis.Stats(ctx, inputs, bins)
	stop()
	if err != nil {
		return err
	}
	var caption string
	if v.picture != "" && failures == nil {
		var plot []byte
		if plot, caption, err = analysis.Plot(tensors, format); err == nil {
			err = inputs.Publish(ctx, plot)
		}
		if err != nil {
			caption = ""
			failures = []error{err}
		}
	}
	return conclude(v, inputs, "tensors", tensors, failures, caption, func() error {
		if len(tensors) == 1 {
			return v.print(renderOne(tensors[0], widthOf(v.stdout), painter(v.stdout)))
		}
		t, dropped := statsTable(tensors, widthOf(v.stdout))
		err := t.write(v.stdout, painter(v.stdout))
		if dropped != nil && !v.quiet {
			v.say("", plain, "no room for "+strings.Join(dropped, ", ")+"; a pipe or --json gets all")
		}
		return err
	})
}

// renderOne is the report for a single tensor, which has room for a full histogram.
func renderOne(s *analysis.Statistics, width int, paint paint) string {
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
	text += "\n" + histogramTable(&s.Histogram, width).render(paint)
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

func histogramTable(h *analysis.Histogram, width int) *table {
	t := &table{header: []string{"from", "share", ""}, right: []int{0, 1}, indent: "  "}
	labels := h.Labels()
	total := float64(max(h.Total(), 1))
	most := max(slices.Max(h.Counts), h.Below, h.Above)
	var counts []int32
	add := func(label string, count int32) {
		counts = append(counts, count)
		t.add(plain, label, fmt.Sprintf("%.2f%%", 100*float64(count)/total), "")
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
	room := min(barWidth, max(1, width-t.width()-len(gap)))
	for i, count := range counts {
		eighths := scaled(count, most, 8*room)
		t.rows[i].cells[2] = strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
	}
	return t
}

// scaled maps a count in [0, most] to [0, steps]. It rounds up, so that a bin that is not empty is visible.
func scaled(count, most int32, steps int) int {
	return int(math.Ceil(float64(count) * float64(steps) / float64(max(most, 1))))
}
