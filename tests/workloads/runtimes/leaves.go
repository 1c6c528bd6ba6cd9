// Nearly all the time goes to a loop that is inlined two levels deep.
package main

var sink uint64

func innermost(value uint64) uint64 {
	for i := uint64(0); i < 300000; i++ { value = value*31 + i } // the hot line
	return value
}

func middle(value uint64) uint64 {
	return innermost(value) + 1
}

//go:noinline
func work() {
	sink = middle(sink)
}

func main() {
	for i := 0; i < 1500; i++ {
		work()
	}
}
