package globs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Template is a name in which each * stands for any text. What the * of one template match can fill those of another.
type Template struct {
	literals   []string // the text around the *
	expression *regexp.Regexp
}

// NewTemplates parses templates that can fill each other. All but the first must differ.
func NewTemplates(texts []string) ([]*Template, error) {
	templates := make([]*Template, len(texts))
	for i, text := range texts {
		switch {
		case strings.ContainsAny(text, `?[]{}\`) || strings.Contains(text, "**"):
			return nil, fmt.Errorf("%q has a wildcard other than a single *, which is the only one that these names may have", text)
		case strings.Count(text, "*") != strings.Count(texts[0], "*"):
			return nil, fmt.Errorf("%q and %q differ in their number of *; each * stands for the same text in all the names", texts[0], text)
		case i > 0 && slices.Contains(texts[1:i], text):
			return nil, fmt.Errorf("%q is listed twice", text)
		}
		expression, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, "(.*)") + "$")
		if err != nil {
			return nil, fmt.Errorf("%q is no name: %w", text, err)
		}
		templates[i] = &Template{literals: strings.Split(text, "*"), expression: expression}
	}
	return templates, nil
}

// Match gives what each * stands for in a name, or nil if the name does not fit. An earlier * takes all that it can.
func (t *Template) Match(name string) []string {
	// This spares most names the much slower expression.
	if slices.ContainsFunc(t.literals, func(literal string) bool { return !strings.Contains(name, literal) }) {
		return nil
	}
	if groups := t.expression.FindStringSubmatch(name); groups != nil {
		return groups[1:]
	}
	return nil
}

// Fill puts a text in the place of each *.
func (t *Template) Fill(stars []string) string {
	var name strings.Builder
	name.WriteString(t.literals[0])
	for i, text := range stars {
		name.WriteString(text)
		name.WriteString(t.literals[i+1])
	}
	return name.String()
}
