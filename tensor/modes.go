package tensor

// Rounding says how a float becomes an integer. The empty value is the operation's default.
type Rounding string

// The rounding modes.
const (
	RoundZero Rounding = "zero" // toward zero
	RoundEven Rounding = "even" // to nearest, ties to even
	RoundAway Rounding = "away" // to nearest, ties away from zero
)

// Choices lists the modes.
func (Rounding) Choices() []string { return []string{"zero", "even", "away"} }

// Overflow says what becomes of a value that the target type cannot hold. The empty value is OverflowError.
type Overflow string

// The overflow modes.
const (
	OverflowError    Overflow = "error"
	OverflowSaturate Overflow = "saturate" // clamp; NaN to an integer gives 0
	OverflowWrap     Overflow = "wrap"     // keep an integer's low bits
	OverflowInf      Overflow = "inf"      // infinity, or NaN where the type has none
)

// Choices lists the modes.
func (Overflow) Choices() []string { return []string{"error", "saturate", "wrap", "inf"} }
