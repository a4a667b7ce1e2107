package spec

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// scalarParser gives a description of the values that field takes, for errors, and the function that fills it from text.
func scalarParser(field reflect.Value) (wanted string, parse func(text string) (ok bool)) {
	switch target := field.Addr().Interface().(type) {
	case *tensor.Type:
		return "a type", func(text string) bool { return target.UnmarshalText([]byte(text)) == nil }
	case *size:
		return "a size such as 256MiB", func(text string) bool {
			bytes, err := ParseSize(text)
			*target = size(bytes)
			return err == nil
		}
	case *stages.Number:
		return "a number", func(text string) bool {
			*target = stages.Number(plainNumber(text))
			_, ok := parseFloat(text)
			return ok
		}
	case chooser:
		return "one of " + strings.Join(target.Choices(), ", "), func(text string) bool {
			for _, choice := range target.Choices() {
				if strings.EqualFold(strings.TrimSpace(text), choice) {
					field.SetString(choice)
					return true
				}
			}
			return false
		}
	}
	switch field.Kind() {
	case reflect.Bool:
		return "true or false", func(text string) bool {
			value, ok := parseBool(text)
			field.SetBool(value)
			return ok
		}
	case reflect.Int, reflect.Int64:
		return "an integer", func(text string) bool {
			value, err := strconv.ParseInt(plainNumber(text), 10, field.Type().Bits())
			field.SetInt(value)
			return err == nil
		}
	case reflect.Float64:
		return "a number", func(text string) bool {
			value, ok := parseFloat(text)
			field.SetFloat(value)
			return ok
		}
	default:
		return "text", func(text string) bool {
			field.SetString(text)
			return true
		}
	}
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// plainNumber turns YAML's 1_000 and .inf into what strconv reads.
func plainNumber(text string) string {
	text = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "")
	switch text {
	case ".inf", "+.inf", "-.inf", ".nan":
		return strings.Replace(text, ".", "", 1)
	}
	return text
}

func parseFloat(text string) (float64, bool) {
	value, err := strconv.ParseFloat(plainNumber(text), 64)
	return value, err == nil
}

// size is a count of bytes, written with a unit.
type size int64

// ParseSize reads a size above zero, in any letter case. As in GNU tools, 1MB is 1000² bytes, and
// both 1MiB and 1M are 1024².
func ParseSize(text string) (int64, error) {
	text = plainNumber(text)
	digits := strings.TrimRight(text, "kmgtpib")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	bytes := number * unitBytes(text[len(digits):])
	if inRange := bytes >= 1 && bytes <= tensor.MaxBytes; err != nil || !inRange {
		return 0, errors.New("expected a size such as 256MiB or 1.5GB")
	}
	return int64(bytes + 0.5), nil
}

// unitBytes gives the number of bytes in a unit such as MB, or 0 for an unknown unit.
func unitBytes(unit string) float64 {
	if unit == "" || unit == "b" {
		return 1
	}
	binary, decimal := 1.0, 1.0
	for _, prefix := range []string{"k", "m", "g", "t", "p"} {
		binary, decimal = binary*1024, decimal*1000
		switch unit {
		case prefix, prefix + "i", prefix + "ib":
			return binary
		case prefix + "b":
			return decimal
		}
	}
	return 0
}

// checkSplitUnit refuses 1k and 2M, which people write for rows as well as for bytes.
func checkSplitUnit(text string) error {
	for unit, rows := range map[string]float64{"K": 1e3, "M": 1e6} {
		digits, hasUnit := strings.CutSuffix(plainNumber(text), strings.ToLower(unit))
		if number, ok := parseFloat(digits); hasUnit && ok && number > 0 {
			return fmt.Errorf("split %s could be rows or bytes; write %.0f for rows, or %s%siB for bytes",
				quote(text), number*rows, strings.TrimSpace(digits), unit)
		}
	}
	return nil
}

func parseSplit(text string, split *pipeline.Split) bool {
	text = plainNumber(text)
	if rows, err := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(text, "rows")), 10, 64); err == nil {
		*split = pipeline.Split{Rows: rows}
		return rows > 0
	}
	bytes, err := ParseSize(text)
	*split = pipeline.Split{Bytes: bytes}
	_, lacksUnit := parseFloat(text) // 1e6 or 1.5 could be rows or bytes
	return err == nil && !lacksUnit
}
