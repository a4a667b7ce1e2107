package peft

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// config is the options of adapter_config.json that bear on a merge.
type config struct {
	Task          string          `json:"task_type"`
	Rank          int64           `json:"r"`
	Alpha         float64         `json:"lora_alpha"`
	RankPattern   patterns        `json:"rank_pattern"`
	AlphaPattern  patterns        `json:"alpha_pattern"`
	IsRSLoRA      bool            `json:"use_rslora"`
	IsDoRA        bool            `json:"use_dora"`
	HasBias       bool            `json:"lora_bias"`
	FanInFanOut   bool            `json:"fan_in_fan_out"`
	ModulesToSave []string        `json:"modules_to_save"`
	KeepsTied     bool            `json:"ensure_weight_tying"`
	Start         json.RawMessage `json:"init_lora_weights"`
}

// knownOptions are those of config, and those that only affect training or say which tensors were saved.
var knownOptions = []string{
	"peft_type", "task_type", "r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "use_dora", "lora_bias",
	"fan_in_fan_out", "modules_to_save", "ensure_weight_tying", "init_lora_weights",

	"auto_mapping", "base_model_name_or_path", "bias", "corda_config", "eva_config", "exclude_modules", "inference_mode",
	"layers_pattern", "layers_to_transform", "loftq_config", "lora_dropout", "megatron_core", "merge_weights", "modules_to_tie",
	"peft_version", "qalora_group_size", "revision", "runtime_config", "target_modules", "target_modules_to_tie",
}

// startsOnSameBase are the values of init_lora_weights that leave the base model's weights as they are.
var startsOnSameBase = []string{"", "null", "true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`}

func parseConfig(text []byte) (*config, error) {
	var options map[string]json.RawMessage
	if err := json.Unmarshal(text, &options); err != nil {
		return nil, fmt.Errorf("the config is damaged: %w", format.ExplainJSON(err))
	}
	if method := string(options["peft_type"]); method != `"LORA"` {
		return nil, fmt.Errorf("its peft_type is %.40s, and tproc merges only \"LORA\"; use PEFT's merge_and_unload", cmp.Or(method, "null"))
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(knownOptions, name) && isSet(options[name]) {
			return nil, fmt.Errorf("it sets %.40q, which tproc does not implement; use PEFT's merge_and_unload", name)
		}
	}
	c := &config{Rank: 8, Alpha: 8} // as in PEFT
	if err := json.Unmarshal(text, c); err != nil {
		return nil, fmt.Errorf("the config is damaged: %w", format.ExplainJSON(err))
	}
	return c, c.check()
}

// isSet reports whether a JSON value is other than those by which PEFT turns an option off.
func isSet(value json.RawMessage) bool {
	return !slices.Contains([]string{"null", "false", "{}", "[]"}, strings.Join(strings.Fields(string(value)), ""))
}

func (c *config) check() error {
	switch {
	case !slices.Contains(startsOnSameBase, string(c.Start)):
		return fmt.Errorf("its init_lora_weights is %.40s, so it may have been trained on changed base weights; "+
			"save it as a plain LoRA with path_initial_model_for_weight_conversion, "+
			"or set init_lora_weights to true if the input is those changed weights", c.Start)
	case c.IsDoRA && c.HasBias:
		return errors.New("it sets both use_dora and lora_bias, which PEFT does not allow")
	}
	return nil
}

// scaleOf gives the factor of a module's update, whose tensors have some rank.
func (c *config) scaleOf(module string, rank int64) (float64, error) {
	if want := c.RankPattern.valueFor(module, float64(c.Rank)); want != float64(rank) {
		return 0, fmt.Errorf("its tensors for %q have rank %d, and its config says %v", module, rank, want)
	}
	alpha := c.AlphaPattern.valueFor(module, c.Alpha)
	if c.IsRSLoRA {
		return alpha / math.Sqrt(float64(rank)), nil
	}
	return alpha / float64(rank), nil
}

// saves reports whether a tensor belongs to one of the modules that were trained whole.
func (c *config) saves(name string) bool {
	return slices.ContainsFunc(c.ModulesToSave, func(module string) bool { return strings.Contains(name, module+".") })
}

// usesHead reports whether the model that was trained may have had a language model's head.
func (c *config) usesHead() bool {
	return !slices.Contains([]string{"SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION"}, c.Task)
}
