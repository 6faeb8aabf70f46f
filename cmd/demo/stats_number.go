package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// exactBelow is the size below which a float64 holds every whole number.
const exactBelow = 1 << 53

// amount is a number that keeps all its digits if it is written as a whole one.
type amount struct {
	Float  float64
	Digits string // set only if Float may have lost some
}

func parseAmount(number json.Number) (amount, error) {
	f, err := number.Float64()
	if err != nil {
		return amount{}, fmt.Errorf("%.40q is beyond the range of numbers, which ends near 1.8e308", number)
	}
	if math.Abs(f) >= exactBelow {
		whole, fraction, _ := strings.Cut(string(number), ".")
		if strings.Trim(fraction, "0") == "" && !strings.ContainsAny(whole, "eE") {
			return amount{f, strings.Clone(whole)}, nil
		}
	}
	return amount{Float: f}, nil
}

func (a amount) less(b amount) bool {
	if a.Float != b.Float || a.Digits == b.Digits {
		return a.Float < b.Float
	}
	return a.exact().Cmp(b.exact()) < 0
}

// exact is for amounts of exactBelow or more, which are all whole.
func (a amount) exact() *big.Int {
	if a.Digits != "" {
		return parseBig(a.Digits)
	}
	n, _ := big.NewFloat(a.Float).Int(nil)
	return n
}

func parseBig(digits string) *big.Int {
	n, _ := new(big.Int).SetString(cmp.Or(digits, "0"), 10)
	return n
}

func (a amount) append(dst []byte) []byte {
	switch size := math.Abs(a.Float); {
	case a.Digits != "":
		return append(dst, a.Digits...)
	case size == 0:
		return append(dst, '0')
	case size < 1e-6 || size >= exactBelow:
		return strconv.AppendFloat(dst, a.Float, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, a.Float, 'f', -1, 64)
}

// exactSum adds whole numbers without loss, at any size, and the others with
// compensation for rounding.
type exactSum struct {
	Small int64  // whole numbers
	Large string // and those that Small has no room for, in decimal
	Rest  float64
	Lost  float64 // what rounding has taken from Rest
}

func (s *exactSum) add(a amount) error {
	switch {
	case a.Digits != "":
		s.addLarge(parseBig(a.Digits))
	case math.Abs(a.Float) < exactBelow && a.Float == math.Trunc(a.Float):
		if s.Small += int64(a.Float); s.Small > 1<<62 || s.Small < -1<<62 {
			s.addLarge(big.NewInt(s.Small))
			s.Small = 0
		}
	default:
		s.Rest, s.Lost = compensated(s.Rest, s.Lost, a.Float)
	}
	if s.Rest != 0 && (math.IsInf(s.Rest, 0) || len(s.Large) > 300 && !isFinite(s.float())) {
		return errors.New("the sum is beyond the range of numbers, which ends near 1.8e308")
	}
	return nil
}

func isFinite(f float64) bool { return !math.IsInf(f, 0) && !math.IsNaN(f) }

func (s *exactSum) addLarge(n *big.Int) { s.Large = n.Add(n, parseBig(s.Large)).String() }

// compensated is one step of Neumaier's summation.
func compensated(sum, lost, x float64) (float64, float64) {
	next := sum + x
	if math.Abs(sum) >= math.Abs(x) {
		return next, lost + ((sum - next) + x)
	}
	return next, lost + ((x - next) + sum)
}

func (s exactSum) whole() *big.Int {
	n := parseBig(s.Large)
	return n.Add(n, big.NewInt(s.Small))
}

func (s exactSum) float() float64 {
	whole := float64(s.Small)
	if s.Large != "" {
		whole, _ = s.whole().Float64()
	}
	sum, lost := compensated(s.Rest, s.Lost, whole)
	return sum + lost
}

func (s exactSum) append(dst []byte) []byte {
	switch {
	case s.Rest != 0 || s.Lost != 0:
		return amount{Float: s.float()}.append(dst)
	case s.Large != "":
		return s.whole().Append(dst, 10)
	}
	return strconv.AppendInt(dst, s.Small, 10)
}
