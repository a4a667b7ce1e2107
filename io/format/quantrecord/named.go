package quantrecord

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// Named is a tensor and the name to store it under. The tensor is the one that a Filler knows.
type Named struct {
	Name   string
	Tensor *format.Tensor
}

// Flatten lists the tensors, each followed by its parameters. It refuses a name that is used twice.
func Flatten(tensors []*format.Tensor) ([]Named, error) {
	list := make([]Named, 0, len(tensors))
	used := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		if used[t.Name] {
			return nil, fmt.Errorf("two tensors are named %q; rename one", t.Name)
		}
		used[t.Name] = true
	}
	for _, t := range tensors {
		list = append(list, Named{t.Name, t})
		if t.Quant == nil {
			continue
		}
		for _, parameter := range []Named{{t.Name + ScaleSuffix, t.Quant.Scale}, {t.Name + ZeroPointSuffix, t.Quant.ZeroPoint}} {
			// The zero point's name must be free even if there is no zero point, because other programs go by names alone.
			if used[parameter.Name] {
				return nil, fmt.Errorf("the parameters of tensor %q need the name %q, which the file already uses; rename one",
					t.Name, parameter.Name)
			}
			if parameter.Tensor != nil {
				list = append(list, parameter)
			}
		}
	}
	return list, nil
}

// Owner gives the name of the codes whose parameter is called name, if the records have such codes.
func Owner(name string, records map[string]Record) (codes string, found bool) {
	if codes, found = strings.CutSuffix(name, ScaleSuffix); found {
		_, found = records[codes]
		return codes, found
	}
	codes, found = strings.CutSuffix(name, ZeroPointSuffix)
	return codes, found && records[codes].HasZeroPoint
}

// Restore undoes Flatten: it sets Quant on the tensors that have a record, and takes their parameters out of the list. It
// ignores a record whose codes are missing. Codes that take refuses are dropped with their parameters, without being
// checked.
func Restore(tensors []*format.Tensor, records map[string]Record, take func(name string) bool) ([]*format.Tensor, error) {
	if len(records) == 0 {
		return tensors, nil
	}
	byName := make(map[string]*format.Tensor, len(tensors))
	for _, t := range tensors {
		byName[t.Name] = t
	}
	dropped := make(map[*format.Tensor]bool, len(records))
	for _, t := range tensors {
		record, quantized := records[t.Name]
		if !quantized {
			continue
		}
		scale, zeroPoint := byName[t.Name+ScaleSuffix], byName[t.Name+ZeroPointSuffix]
		dropped[scale] = true
		if record.HasZeroPoint {
			dropped[zeroPoint] = true
		}
		if !take(t.Name) {
			dropped[t] = true
		} else if err := record.Apply(t, scale, zeroPoint); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	for _, t := range tensors {
		if dropped[t] && t.Quant != nil {
			return nil, fmt.Errorf("tensor %q is recorded both as codes and as a parameter", t.Name)
		}
	}
	return slices.DeleteFunc(tensors, func(t *format.Tensor) bool { return dropped[t] }), nil
}
