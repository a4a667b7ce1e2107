package pipeline

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func TestStagesOnRaggedAndNullRows(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("t.arrows",
		column{"text", arrow.BinaryTypes.String, `["a", "b", null, "d"]`},
		column{"r", ragged.typ, `[[1.5, "NaN", 9], null, [2], []]`},
		column{"v", pairs.typ, "[[0, 2], [4, 0], [5, 6], null]"})
	from := func(list ...stages.Stage) *Pipeline { return w.pipeline("t.arrows", "out/t.arrows", list...) }
	finite := &stages.NanToNum{NaN: "-1"}
	dropR := &stages.DropNulls{Scope: only("r")}

	w.givesTable(from(finite, &stages.Clip{Max: "5", Scope: only("*")}, &stages.Cast{To: tensor.Int8}),
		`text=["a","b",null,"d"] r=[[1,-1,5],null,[2],[]] v=[[0,2],[4,0],[5,5],null]`)
	w.givesTable(from(finite, &stages.DropNulls{}), `text=["a"] r=[[1.5,-1,9]] v=[[0,2]]`)
	w.givesTable(from(&stages.DropNulls{Scope: stages.Scope{Skip: []string{"text", "r"}}}, &stages.Reverse{Axes: []int{1}, Scope: only("v")}, finite),
		`text=["a","b",null] r=[[1.5,-1,9],null,[2]] v=[[2,0],[0,4],[6,5]]`)
	w.givesTable(from(finite, dropR, &stages.Take{Index: stages.Indices{List: []int64{2, 0, 1, 0}}},
		&stages.Pad{Shape: []int64{-1, 2}, Value: "7", Truncate: true, Scope: only("r")}),
		`text=["d","a",null,"a"] r=[[7,7],[1.5,-1],[2,7],[1.5,-1]] v=[null,[0,2],[5,6],[0,2]]`)

	packing := from(finite, dropR, &stages.Reverse{Axes: []int{0}}, &stages.Reshape{Shape: []int64{-1, 3}, Remainder: stages.RemainderDrop})
	packing.Input.Tensors = []string{"r"}
	w.givesTable(packing, "r=[[2,1.5,-1]]")

	_ = w.refuses(from(dropR, &stages.Pad{Shape: []int64{-1, 2}, Scope: only("r")}), "row 0 has length 3")
	_ = w.refuses(from(dropR, &stages.Pad{Shape: []int64{9, 3}, Scope: only("r")}), `rows of column "text"`)
	_ = w.refuses(from(&stages.Reshape{Shape: []int64{2}, Remainder: stages.RemainderDrop}), "needs an extent of -1")
}

func TestErrorsInListsNameTheRow(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("t.arrows", column{"r", ragged.typ, "[[1], null, [2, 300], [4]]"})
	narrow := &stages.Cast{To: tensor.Int8}
	_, err := w.pipeline("t.arrows", "out/t.arrows", narrow, &stages.Shuffle{}).Run(t.Context(), Options{})
	if overflow, ok := errors.AsType[*stages.OverflowError](err); !ok || !overflow.Index.Equal(tensor.Shape{2, 1}) {
		t.Errorf("got %v", err)
	}
	w.givesTable(w.pipeline("t.arrows", "out/t.arrows", narrow, &stages.Slice{Index: "::3"}), "r=[[1],[4]]")

	_, err = w.pipeline("t.arrows", "out/t.npy", &stages.Pad{Shape: []int64{-1, 2}}).Run(t.Context(), Options{})
	if _, ok := errors.AsType[*stages.IrregularError](err); !ok || errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "row 1 is null") {
		t.Errorf("got %v", err)
	}
}

func TestAJoinOfEvenListsIsRagged(t *testing.T) {
	w := newWorkshop(t)
	w.putTable("1.arrows", column{"r", ragged.typ, "[[1, 2, 3]]"})
	w.putTable("2.arrows", column{"r", ragged.typ, "[[4], [5]]"})
	w.putTable("3.arrows", column{"r", ragged.typ, "[[], [6, 7]]"})
	p := w.pipeline("*.arrows", "out/t.arrows", &stages.Pad{Shape: []int64{-1, 3}})
	p.Input.Join = Concat
	w.givesTable(p, "r=[[1,2,3],[4,0,0],[5,0,0],[0,0,0],[6,7,0]]")
}

func TestAnIrregularColumnJoinedToATensorIsRefused(t *testing.T) {
	w := newWorkshop(t)
	w.put("in/1.npy", w.noise(1, 0, 2, 1))
	w.putTable("in/2.arrows", ragged)
	p := w.pipeline("in/*", "out/t.npy")
	p.Input.Join = Concat
	if _, err := p.Run(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "row 1 has a list of length 2") {
		t.Errorf("got %v", err)
	}
}
