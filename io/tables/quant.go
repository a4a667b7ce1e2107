package tables

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// Quantization parameters that do not vary by row are stored as flat JSON lists in the metadata of the codes' field.
const (
	scaleKey     = "tproc.scale"
	zeroPointKey = "tproc.zero_point"

	maxListedValues = 1 << 17
)

// quantizedColumns gives the name of a field of codes, and those of the columns that hold its parameters.
// It gives nil for any other field.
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

// restoreQuantization sets Quant on the tensors of codes, and takes the columns of their parameters out of the list.
func restoreQuantization(tensors []*format.Tensor) ([]*format.Tensor, error) {
	records := map[string]quantrecord.Record{}
	for _, t := range tensors {
		metadata := t.Native.(*column).levels[0].Metadata
		text, quantized := metadata.GetValue(quantrecord.Key)
		if !quantized {
			continue
		}
		var record quantrecord.Record
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			return nil, fmt.Errorf("column %q: the quantization record cannot be read: %w", t.Name, err)
		}
		listed := metadata.FindKey(scaleKey) >= 0
		// Other programs keep the record when they filter or join rows, so its number of rows may be out of date.
		// That is harmless if the parameters are columns, or if one block covers all the rows.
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
		} else if err := applyListed(t, record, metadata); err != nil {
			return nil, err
		}
	}
	return quantrecord.Restore(tensors, records, func(string) bool { return true })
}

// applyListed gives t the parameters that the metadata of its field lists.
func applyListed(t *format.Tensor, record quantrecord.Record, metadata arrow.Metadata) error {
	grid := record.Shape.Grid(record.Block)
	scales, _ := metadata.GetValue(scaleKey)
	scale, err := parseList(t.Name+quantrecord.ScaleSuffix, scales, tensor.Float32, grid)
	if err != nil {
		return err
	}
	var zeroPoint *format.Tensor
	zeroPoints, hasZeroPoints := metadata.GetValue(zeroPointKey)
	if hasZeroPoints {
		if zeroPoint, err = parseList(t.Name+quantrecord.ZeroPointSuffix, zeroPoints, record.Code.Container(), grid); err != nil {
			return err
		}
	}
	if err := record.Apply(t, scale, zeroPoint); err != nil {
		return fmt.Errorf("column %q: %w", t.Name, err)
	}
	t.Quant.SpansRows = true
	t.Quant.Listed = format.ListedParameters{Scales: scales, ZeroPoints: zeroPoints}
	return nil
}

// parseList makes a tensor out of a flat JSON list of numbers.
func parseList(name, text string, element tensor.Type, shape tensor.Shape) (*format.Tensor, error) {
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
			return nil, Damaged("%q holds %.40q, which is no %v", name, item, element)
		}
		data = integers.Append(data, int64(bits), int64(element.Size()))
	}
	if count := int64(len(data) / element.Size()); count != shape.Count() {
		return nil, Damaged("%q has %d values, not the %v of its quantization record", name, count, shape)
	}
	return &format.Tensor{Name: name, Type: element, Shape: shape.Clone(), Data: format.Data{Source: bytes.NewReader(data)}}, nil
}

// withQuantization adds the record to a field's metadata, and the parameters too unless they are columns.
func withQuantization(ctx context.Context, f arrow.Field, q *format.Quant, data format.Filler) (arrow.Field, error) {
	record, err := json.Marshal(quantrecord.Of(q))
	if err != nil {
		return f, err
	}
	f = WithKey(f, quantrecord.Key, string(record))
	if q.VariesByRow() {
		return f, nil
	}
	scales, err := formatList(ctx, q.Scale, data)
	f = WithKey(f, scaleKey, scales)
	if err != nil || q.ZeroPoint == nil {
		return f, err
	}
	zeroPoints, err := formatList(ctx, q.ZeroPoint, data)
	return WithKey(f, zeroPointKey, zeroPoints), err
}

// formatList spells a tensor as a flat JSON list, or as a list of zeros if data is nil.
// Each number is padded to a fixed width, so that the plan knows the size of the schema before the values are known.
func formatList(ctx context.Context, t *format.Tensor, data format.Filler) (string, error) {
	const floatWidth, integerWidth = len("-1.23456789e+38"), len("-32768")
	var values bytes.Buffer
	if data == nil {
		values.Write(make([]byte, t.Bytes()))
	} else if err := data.Stream(ctx, t, &values); err != nil {
		return "", err
	}
	var number [24]byte
	text := append(make([]byte, 0, 4*t.Bytes()+2), '[')
	for values.Len() > 0 {
		if len(text) > 1 {
			text = append(text, ',')
		}
		value := values.Next(t.Type.Size())
		switch {
		case t.Type == tensor.Float32:
			scale := math.Float32frombits(uint32(integers.Unsigned(value)))
			text = appendPadded(text, floatWidth, strconv.AppendFloat(number[:0], float64(scale), 'e', 8, 32))
		case t.Type.Kind() == tensor.KindInt:
			text = appendPadded(text, integerWidth, strconv.AppendInt(number[:0], integers.Signed(value), 10))
		default:
			text = appendPadded(text, integerWidth, strconv.AppendInt(number[:0], integers.Unsigned(value), 10))
		}
	}
	return string(append(text, ']')), nil
}

func appendPadded(text []byte, width int, number []byte) []byte {
	const spaces = "               "
	return append(append(text, spaces[:max(0, width-len(number))]...), number...)
}
