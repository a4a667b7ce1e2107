package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/analysis"
	"github.com/tproc/tproc/io/formats"
)

// channelStats measures all the inputs together, by channel unless axis is nil. It saves the result if output is not empty.
func (v *viewer) channelStats(ctx context.Context, paths []string, axis *int, output string) error {
	format := formats.ByExtension(output)
	if output != "" && (format == nil || !slices.Contains([]string{"npz", "safetensors"}, format.Name)) {
		return usagef("--output takes a file that ends in .npz or .safetensors, not %q", output)
	}
	v.picture = output
	inputs, err := v.find(ctx, paths)
	if err != nil {
		return err
	}
	defer inputs.Close()
	stop := v.watch(inputs)
	all, err := analysis.ChannelStats(ctx, inputs, axis)
	stop()
	if err != nil {
		return err
	}
	var caption string
	if output != "" {
		content, err := analysis.ChannelsFile(ctx, all, format)
		if err != nil {
			return err
		}
		if err := inputs.Publish(ctx, content); err != nil {
			return err
		}
		caption = channelsCaption(all)
		if count := inputs.Len(); count > 1 {
			first, _ := inputs.Name(0)
			last, _ := inputs.Name(count - 1)
			caption += fmt.Sprintf(", over %d inputs from %s to %s", count, first, last)
		}
	}
	return conclude(v, inputs, "tensors", all, nil, caption, func() error {
		return channelsTable(all, output != "").write(v.stdout, painter(v.stdout))
	})
}

func channelsCaption(all []*analysis.Channels) string {
	switch first := all[0]; {
	case len(all) > 1:
		return fmt.Sprintf("the statistics of %d tensors", len(all))
	case first.Axis == nil:
		return "the statistics of " + countedValues(first.Count[0])
	default:
		return fmt.Sprintf("the statistics along axis %d, of shape [%d]", *first.Axis, len(first.Count))
	}
}

// edgeChannels is how many channels a brief table shows at each end.
const edgeChannels = 5

// channelsTable has a row for each channel. If brief is set, it leaves out those in the middle of a long axis.
func channelsTable(all []*analysis.Channels, brief bool) *table {
	t := &table{
		header: []string{"tensor", "channel", "count", "min", "max", "mean", "std", "zeros", "nan", "inf"},
		right:  []int{1, 2, 3, 4, 5, 6, 7, 8, 9},
	}
	var anyNaN, anyInf bool
	text := func(count int64) string { return strconv.FormatInt(count, 10) }
	for _, c := range all {
		for i, count := range c.Count {
			infinite := c.PosInf[i] + c.NegInf[i]
			anyNaN = anyNaN || c.NaN[i] > 0
			anyInf = anyInf || infinite > 0
			channel := ""
			if c.Axis != nil {
				channel = strconv.Itoa(i)
			}
			inMiddle := len(c.Count) > 4*edgeChannels && i >= edgeChannels && i < len(c.Count)-edgeChannels
			switch {
			case !brief || !inMiddle:
				t.add(alarmAt(c.NaN[i]+infinite), c.Name, channel, text(count), c.Min[i].String(), c.Max[i].String(),
					c.Mean[i].String(), c.Deviation[i].String(), text(c.Zeros[i]), text(c.NaN[i]), text(infinite))
			case i == edgeChannels:
				cells := make([]string, len(t.header))
				cells[1] = "..."
				t.add(faint, cells...)
			}
		}
	}
	for title, needed := range map[string]bool{"nan": anyNaN, "inf": anyInf} {
		if !needed {
			t.drop(slices.Index(t.header, title))
		}
	}
	return t
}
