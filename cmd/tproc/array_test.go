package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/x448/float16"

	"github.com/tproc/tproc/internal/must"
)

// array is a .npy file made without tproc's code.
type array struct {
	descr   string // such as f4, without the byte order
	shape   string // such as 2,3
	fortran bool
	values  []float64
}

func integer(text string) int { return must.Get(strconv.Atoi(text)) }

// newArray takes values as numbers and inclusive ranges, such as "1.5 3..0 0xff".
func newArray(descr, shape, values string) array {
	a := array{descr: descr, shape: shape}
	for word := range strings.FieldsSeq(values) {
		first, last, isRange := strings.Cut(word, "..")
		switch {
		case isRange:
			from, to := float64(integer(first)), float64(integer(last))
			for step := 0.0; step <= math.Abs(to-from); step++ {
				a.values = append(a.values, from+math.Copysign(step, to-from))
			}
		case strings.HasPrefix(word, "0x"):
			a.values = append(a.values, float64(must.Get(strconv.ParseUint(word, 0, 32))))
		default:
			a.values = append(a.values, must.Get(strconv.ParseFloat(word, 64)))
		}
	}
	return a
}

func (a array) header() []byte {
	order, shape, fortran := "<", strings.ReplaceAll(a.shape, ",", ", "), "False"
	if a.descr[1:] == "1" && a.descr != "V1" {
		order = "|"
	}
	if !strings.Contains(shape, ",") {
		shape += ","
	}
	if a.fortran {
		fortran = "True"
	}
	// Every header in these tests pads to 128 bytes.
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': %s, 'shape': (%s), }", order, a.descr, fortran, shape)
	return fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n", text)
}

func (a array) encode() []byte {
	data, width := a.header(), integer(a.descr[1:])
	var element [8]byte
	for _, value := range a.values {
		bits := uint64(int64(value))
		switch a.descr {
		case "f2":
			bits = uint64(float16.Fromfloat32(float32(value)).Bits())
		case "f4":
			bits = uint64(math.Float32bits(float32(value)))
		case "f8":
			bits = math.Float64bits(value)
		}
		binary.LittleEndian.PutUint64(element[:], bits)
		data = append(data, element[:width]...)
	}
	return data
}

// dequantized gives the float32 values that a's codes stand for.
func (a array) dequantized(scale float32, zeroPoint float64) array {
	values := array{descr: "f4", shape: a.shape}
	for _, code := range a.values {
		values.values = append(values.values, float64(float32(code-zeroPoint)*scale))
	}
	return values
}

func TestOtherSpellingsOfAType(t *testing.T) {
	for spelling, descr := range map[string]string{"<f": "f4", "<d": "f8", "?": "b1", "float32": "f4"} {
		w, usual := newWorkspace(t), newArray(descr, "3", "1 0 1")
		header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (3,), }", spelling)
		w.write("x.npy", fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n%s", header, usual.encode()[len(usual.header()):]))
		w.tproc("convert", "x.npy", "-o", "y.npy")
		w.holds("y.npy", usual.encode())
	}
}
