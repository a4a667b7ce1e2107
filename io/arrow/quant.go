package arrow

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// Parameters that do not vary by row are flat JSON lists in the metadata of the codes' field.
const (
	scaleKey     = "tproc.scale"
	zeroPointKey = "tproc.zero_point"

	maxListedValues = 1 << 17
)

// quantizedColumns names a field of codes and the columns that may hold its parameters. It is nil for other fields.
func quantizedColumns(f arrow.Field) []string {
	text, quantized := f.Metadata.GetValue(quantrecord.Key)
	if !quantized {
		return nil
	}
	names := []string{f.Name}
	if f.Metadata.FindKey(scaleKey) < 0 {
		names = append(names, f.Name+quantrecord.ScaleSuffix)
		var record quantrecord.Record
		if json.Unmarshal([]byte(text), &record) == nil && record.HasZeroPoint {
			names = append(names, f.Name+quantrecord.ZeroPointSuffix)
		}
	}
	return names
}

// restoreQuantization sets Quant on the codes, and takes the columns of parameters out of the list.
func restoreQuantization(tensors []*format.Tensor) []*format.Tensor {
	records := map[string]quantrecord.Record{}
	for _, t := range tensors {
		metadata := t.Native.(*column).levels[0].Metadata
		text, quantized := metadata.GetValue(quantrecord.Key)
		if !quantized {
			continue
		}
		var record quantrecord.Record
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			failf("column %q: the quantization record cannot be read: %w", t.Name, err)
		}
		scales, listed := metadata.GetValue(scaleKey)
		// Other programs keep the record when they filter or join rows, which is harmless unless blocks span some rows.
		if rows := t.Shape[0]; len(record.Shape) > 0 && record.Shape[0] != rows {
			switch {
			case !listed:
				record.Shape[0] = rows
			case record.Block[0] >= record.Shape[0]:
				record.Shape[0], record.Block[0] = rows, rows
			}
		}
		if !listed {
			records[t.Name] = record
			continue
		}
		grid := record.Shape.Grid(record.Block)
		scale := parseList(t.Name+quantrecord.ScaleSuffix, scales, tensor.Float32, grid)
		var zeroPoint *format.Tensor
		if text, ok := metadata.GetValue(zeroPointKey); ok {
			zeroPoint = parseList(t.Name+quantrecord.ZeroPointSuffix, text, record.Code.Container(), grid)
		}
		if err := record.Apply(t, scale, zeroPoint); err != nil {
			failf("column %q: %w", t.Name, err)
		}
		zeroPoints, _ := metadata.GetValue(zeroPointKey)
		t.Quant.SpansRows, t.Quant.Listed = true, format.ListedParameters{Scales: scales, ZeroPoints: zeroPoints}
	}
	tensors, err := quantrecord.Restore(tensors, records, func(string) bool { return true })
	check(err)
	return tensors
}

func parseList(name, text string, element tensor.Type, shape tensor.Shape) *format.Tensor {
	var data []byte
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("[], \n", r) }) {
		var bits uint64
		var err error
		switch {
		case element == tensor.Float32:
			var value float64
			value, err = strconv.ParseFloat(item, 32)
			bits = uint64(math.Float32bits(float32(value)))
		case element.Kind() == tensor.KindInt:
			var value int64
			value, err = strconv.ParseInt(item, 10, element.Bits())
			bits = uint64(value)
		default:
			bits, err = strconv.ParseUint(item, 10, element.Bits())
		}
		if err != nil {
			damaged("%q holds %.40q, which is no %v", name, item, element)
		}
		data = appendInt(data, int64(bits), int64(element.Size()))
	}
	if count := int64(len(data) / element.Size()); count != shape.Count() {
		damaged("%q has %d values, not the %v of its quantization record", name, count, shape)
	}
	return &format.Tensor{Name: name, Type: element, Shape: shape.Clone(), Data: format.Data{Source: bytes.NewReader(data)}}
}

// variesByRow reports whether the parameters are columns. Packed codes of rank 1 lie two in a row.
func variesByRow(q *format.Quant) bool {
	if len(q.Block) == 0 || q.SpansRows && q.Shape[0] <= 1 {
		return false
	}
	return q.Block[0] == 1 && (!q.Packed || len(q.Block) > 1)
}

// withQuantization adds the record, and the parameters that are no columns. Without a Filler it lists zeros,
// which take the same room.
func withQuantization(ctx context.Context, f arrow.Field, q *format.Quant, data format.Filler) arrow.Field {
	f = withKey(f, quantrecord.Key, string(marshal(quantrecord.Of(q))))
	if variesByRow(q) {
		return f
	}
	f = withKey(f, scaleKey, formatList(ctx, q.Scale, data))
	if q.ZeroPoint != nil {
		f = withKey(f, zeroPointKey, formatList(ctx, q.ZeroPoint, data))
	}
	return f
}

func formatList(ctx context.Context, t *format.Tensor, data format.Filler) string {
	var values bytes.Buffer
	if data == nil {
		values.Write(make([]byte, t.Bytes()))
	} else {
		check(data.Stream(ctx, t, &values))
	}
	var number [24]byte
	text := append(make([]byte, 0, 4*t.Bytes()+2), '[')
	for values.Len() > 0 {
		if len(text) > 1 {
			text = append(text, ',')
		}
		switch value := values.Next(t.Type.Size()); {
		case t.Type == tensor.Float32:
			text = appendPadded(text, 15, strconv.AppendFloat(number[:0], float64(math.Float32frombits(uint32(signed(value)))), 'e', 8, 32))
		case t.Type.Kind() == tensor.KindInt:
			text = appendPadded(text, 6, strconv.AppendInt(number[:0], signed(value), 10))
		default:
			text = appendPadded(text, 6, strconv.AppendInt(number[:0], unsigned(value), 10))
		}
	}
	return string(append(text, ']'))
}

func appendPadded(text []byte, width int, number []byte) []byte {
	const spaces = "               "
	return append(append(text, spaces[:max(0, width-len(number))]...), number...)
}
