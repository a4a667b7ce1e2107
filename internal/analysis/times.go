package analysis

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tproc/tproc/tensor"
)

const notATime = "NaT"

// timeUnit is a unit of NumPy's dates and durations.
type timeUnit struct {
	code, plural string
	seconds      int64 // in one unit, or 1 for a fraction of a second; 0 if that varies
	decimals     int
	layout       string // of a date, after the year
}

var timeUnits = [...]timeUnit{
	{"Y", "years", 0, 0, ""}, {"M", "months", 0, 0, "-01"},
	{"W", "weeks", 7 * 86400, 0, "-01-02"}, {"D", "days", 86400, 0, "-01-02"},
	{"h", "hours", 3600, 0, "-01-02T15"}, {"m", "minutes", 60, 0, "-01-02T15:04"}, {"s", "seconds", 1, 0, toSeconds},
	{"ms", "milliseconds", 1, 3, toSeconds}, {"us", "microseconds", 1, 6, toSeconds}, {"ns", "nanoseconds", 1, 9, toSeconds},
	{"ps", "picoseconds", 1, 12, toSeconds}, {"fs", "femtoseconds", 1, 15, toSeconds}, {"as", "attoseconds", 1, 18, toSeconds},
}

const toSeconds = "-01-02T15:04:05"

// timeWord formats a date or a duration as NumPy prints it inside an array.
func timeWord(t tensor.Type, element []byte) string {
	if ticks := int64(binary.LittleEndian.Uint64(element)); familyOf(t) == duration && ticks != math.MinInt64 {
		return strconv.FormatInt(ticks, 10)
	}
	return "'" + timeText(t, element) + "'"
}

// timeText formats a date or a duration as NumPy prints a scalar. The type's name is a descr such as <M8[10ms].
func timeText(t tensor.Type, element []byte) string {
	ticks := int64(binary.LittleEndian.Uint64(element))
	if ticks == math.MinInt64 {
		return notATime
	}
	_, step, _ := strings.Cut(strings.TrimSuffix(t.String(), "]"), "[")
	code := strings.TrimLeft(step, "0123456789")
	count := big.NewInt(ticks)
	if multiple, err := strconv.ParseInt(strings.TrimSuffix(step, code), 10, 64); err == nil {
		count.Mul(count, big.NewInt(multiple))
	}
	i := slices.IndexFunc(timeUnits[:], func(unit timeUnit) bool { return unit.code == code })
	switch {
	case i < 0:
		return count.String() + " generic time units"
	case familyOf(t) == duration:
		return count.String() + " " + timeUnits[i].plural
	}
	return timeUnits[i].date(count)
}

// date formats the date that is count units after 1970, and overwrites count. The calendar repeats every 400 years, so
// taking out whole cycles brings any date within the range of package time.
func (u timeUnit) date(count *big.Int) string {
	const cycleYears, cycleSeconds = 400, 146097 * 86400
	take := func(divisor int64) int64 {
		_, rest := count.DivMod(count, big.NewInt(divisor), new(big.Int))
		return rest.Int64()
	}
	moment := time.Unix(0, 0).UTC()
	fraction := ""
	switch u.code {
	case "Y":
		moment = moment.AddDate(int(take(cycleYears)), 0, 0)
	case "M":
		moment = moment.AddDate(0, int(take(12*cycleYears)), 0)
	default:
		if u.decimals > 0 {
			fraction = fmt.Sprintf(".%0*d", u.decimals, take(int64(math.Pow10(u.decimals))))
		}
		count.Mul(count, big.NewInt(u.seconds))
		moment = time.Unix(take(cycleSeconds), 0).UTC()
	}
	year := count.Add(count.Mul(count, big.NewInt(cycleYears)), big.NewInt(int64(moment.Year())))
	return fmt.Sprintf("%04d%s%s", year, moment.Format(u.layout), fraction)
}
