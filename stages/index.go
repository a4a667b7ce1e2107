package stages

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tproc/tproc/tensor"
)

type indexKind int

const (
	rangeOfIndices indexKind = iota
	oneIndex
	ellipsis
	newAxis
)

// indexItem is what stands between two commas of a NumPy index. A nil bound is one left out.
type indexItem struct {
	kind              indexKind
	start, stop, step *int64
}

func parseIndex(text string) ([]indexItem, error) {
	inner := strings.TrimSpace(text)
	if strings.HasPrefix(inner, "[") && strings.HasSuffix(inner, "]") {
		inner = strings.TrimSpace(inner[1 : len(inner)-1])
	}
	if inner == "" {
		return nil, errors.New(`needs an index, such as "[:1000, ::2, 3]"`)
	}
	var items []indexItem
	ellipses := 0
	for field := range strings.SplitSeq(strings.TrimSuffix(inner, ","), ",") {
		item, err := parseIndexItem(strings.TrimSpace(field))
		if item.kind == ellipsis {
			ellipses++
			if ellipses > 1 {
				err = errors.New("... may stand only once")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("index %q: %w", text, err)
		}
		items = append(items, item)
	}
	return items, nil
}

func parseIndexItem(text string) (item indexItem, err error) {
	switch text {
	case "...", "…":
		return indexItem{kind: ellipsis}, nil
	case "None", "newaxis", "np.newaxis":
		return indexItem{kind: newAxis}, nil
	}
	unknown := fmt.Errorf("%q is not a whole number, start:stop:step, ... or None", text)
	fields := strings.Split(text, ":")
	if len(fields) > 3 || text == "" {
		return item, unknown
	}
	if len(fields) == 1 {
		item.kind = oneIndex
	}
	for i, bound := range []**int64{&item.start, &item.stop, &item.step}[:len(fields)] {
		field := strings.TrimSpace(fields[i])
		if field == "" || field == "None" {
			continue
		}
		// Python's integers have no limit, so a larger one is clamped. With 62 bits, the sums in within cannot overflow.
		n, err := strconv.ParseInt(strings.ReplaceAll(field, "_", ""), 10, 62)
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			return item, unknown
		}
		*bound = &n
	}
	if item.step != nil && *item.step == 0 {
		return item, errors.New("a step cannot be zero")
	}
	return item, nil
}

// within resolves a range as Python's slice.indices does.
func (item indexItem) within(extent int64) tensor.Range {
	step := int64(1)
	least, most := int64(0), extent
	if item.step != nil {
		step = *item.step
	}
	start, stop := least, most
	if step < 0 {
		least, most = -1, extent-1
		start, stop = most, least
	}
	resolve := func(bound *int64, missing int64) int64 {
		switch {
		case bound == nil:
			return missing
		case *bound < 0:
			return max(*bound+extent, least)
		}
		return min(*bound, most)
	}
	start, stop = resolve(item.start, start), resolve(item.stop, stop)
	span := stop - start
	if step < 0 {
		span = -span
	}
	switch count := tensor.CeilDiv(max(span, 0), max(step, -step)); count {
	case 0:
		return tensor.All(0)
	case 1:
		return tensor.Range{Start: start, Step: 1, Count: 1}
	default:
		return tensor.Range{Start: start, Step: step, Count: count}
	}
}
