package peft

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// mostExpressions bounds the keys of one option that are more than names. Each takes kilobytes, and is tried on every module.
const mostExpressions = 1000

// patterns is a rank_pattern or an alpha_pattern. A key is a regular expression for the last components of a module's name.
type patterns []pattern

type pattern struct {
	key        string
	expression *regexp.Regexp // nil if the key has no special character but dots, as most have
	value      float64
}

// UnmarshalJSON keeps the order of the keys, since the first that matches counts.
func (p *patterns) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	expressions := 0
	for key, err := range format.JSONKeys(decoder, true) {
		if err != nil {
			return err
		}
		next := pattern{key: key}
		if err := decoder.Decode(&next.value); err != nil {
			return err
		}
		if strings.ContainsAny(key, `\+*?()|[]{}^$`) {
			expressions++
			if expressions > mostExpressions {
				return fmt.Errorf("a rank_pattern or alpha_pattern is past the limit of %d regular expressions", mostExpressions)
			}
			if next.expression, err = compile(key); err != nil {
				return err
			}
		}
		*p = append(*p, next)
	}
	return nil
}

func compile(key string) (*regexp.Regexp, error) {
	expression, err := regexp.Compile(`^(.*\.)?(` + key + `)$`)
	// Go takes these two, and means something else by them.
	if err != nil || strings.Contains(key, "{,") || strings.Contains(key, "[:") {
		return nil, fmt.Errorf("the pattern %.100q is not in the syntax that Python and RE2 share; write it without lookaround, "+
			"or list the modules by name", key)
	}
	return expression, nil
}

func (p patterns) valueFor(module string, otherwise float64) float64 {
	for i := range p {
		if p[i].matches(module) {
			return p[i].value
		}
	}
	return otherwise
}

func (p *pattern) matches(module string) bool {
	if p.expression != nil {
		return p.expression.MatchString(module)
	}
	start := len(module) - len(p.key)
	if start < 0 || start > 0 && module[start-1] != '.' {
		return false
	}
	for i := range len(p.key) {
		if p.key[i] != '.' && p.key[i] != module[start+i] {
			return false
		}
	}
	return true
}
