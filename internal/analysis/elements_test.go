package analysis

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/tensor"
)

// The bytes are an array's tobytes() in NumPy, and the text its str().
func TestOpaqueElementsPrintAsInNumPy(t *testing.T) {
	for _, test := range []struct {
		descr      string
		size       int
		scalar     bool
		data, want string
	}{
		{"<c8", 8, false, "0000803f00000040000000bf000044c10000c07f0000807f",
			"[ 1.  +2.j   -0.5-12.25j  nan  +infj]"},
		{"<c16", 16, false, "000000205fa00242000000000000f03f000000000000f03f95d626e80b2e11be",
			"[1.e+10+1.e+00j 1.e+00-1.e-09j]"},
		{"<c16", 16, false, "000000000000f03f000000000000f87f000000000000f83f00000000000002c0",
			"[1.  +nanj 1.5-2.25j]"},
		{"<c16", 16, true, "000000000000f03f0000000000000040",
			"(1+2j)"},
		{"<c8", 8, true, "0000000000002040",
			"2.5j"},
		{"<U4", 16, false, "6100000000000000000000000000000069000000740000002700000073000000e90000000a0000001b0000005c000000220000002700000000000000000000002e20000000000000000000000000000000000000000000000000000000000000",
			"['a' \"it's\" 'é\\n\\x1b\\\\' '\"\\'' '\\u202e' '']"},
		{"|S3", 3, false, "616200ff0061000000",
			"[b'ab' b'\\xff\\x00a' b'']"},
		{"<U2", 8, true, "6800000069000000",
			"hi"},
		{"<M8[Y]", 8, false, "30f8ffffffffffff4df8ffffffffffff1027000000000000",
			"[ '-030'  '-001' '11970']"},
		{"<m8[s]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"[   -1  1234 'NaT']"},
		{"<m8[10s]", 8, true, "0500000000000000",
			"50 seconds"},
		{"<M8[D]", 8, true, "0500000000000000",
			"1970-01-06"},
		{"<M8[M]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12' '2072-11'     'NaT']"},
		{"<M8[W]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-25' '1993-08-26'        'NaT']"},
		{"<M8[D]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31' '1973-05-19'        'NaT']"},
		{"<M8[h]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31T23' '1970-02-21T10'           'NaT']"},
		{"<M8[m]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31T23:59' '1970-01-01T20:34'              'NaT']"},
		{"<M8[10s]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31T23:59:50' '1970-01-01T03:25:40'                 'NaT']"},
		{"<M8[ms]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31T23:59:59.999' '1970-01-01T00:00:01.234'\n                     'NaT']"},
		{"<M8[as]", 8, false, "ffffffffffffffffd2040000000000000000000000000080",
			"['1969-12-31T23:59:59.999999999999999999'\n '1970-01-01T00:00:00.000000000000001234'\n                                    'NaT']"},
		{"<M8[s]", 8, false, "ffffffffffffff7f0100000000000080",
			"[ '292277026596-12-04T15:30:07' '-292277022657-01-27T08:29:53']"},
	} {
		c := &Corners{typ: tensor.Opaque(test.descr, test.size), data: must.Get(hex.DecodeString(test.data))}
		if !test.scalar {
			c.shape = tensor.Shape{int64(len(c.data) / test.size)}
			c.kept = c.shape
		}
		if got := c.String(); got != test.want {
			t.Errorf("%s gives\n%s\nwant\n%s", test.descr, got, test.want)
		}
		if _, err := json.Marshal(c); err != nil {
			t.Errorf("%s: %v", test.descr, err)
		}
	}
}

func TestDigitsInStringsStayStringsInJSON(t *testing.T) {
	c := &Corners{typ: tensor.Opaque("|S2", 2), shape: tensor.Shape{2}, kept: tensor.Shape{2}, data: []byte("12\"\x00")}
	if got, want := string(must.Get(json.Marshal(c))), `["12","\""]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
