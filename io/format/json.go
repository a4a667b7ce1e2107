package format

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ExplainJSON rewords an error of encoding/json that names Go's types. It returns any other as it is, nil too.
func ExplainJSON(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case mismatch.Field == "":
		return fmt.Errorf("it has an unexpected JSON %.40s", mismatch.Value)
	}
	return fmt.Errorf("%q has an unexpected JSON %.40s", mismatch.Field, mismatch.Value)
}
