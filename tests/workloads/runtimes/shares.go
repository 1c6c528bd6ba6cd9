// Spends its time in a leaf without a frame: three parts under heavy, and one under light.
package main

//go:noinline
func leaf(count int) int {
	sum := 0
	for i := 0; i < count; i++ {
		sum = (sum + i) % 1000003
	}
	return sum
}

//go:noinline
func heavy(count int) int { return leaf(3*count) + 1 }

//go:noinline
func light(count int) int { return leaf(count) + 2 }

func work(done chan int) {
	sum := 0
	for i := 0; i < 500; i++ {
		// Rounds of one length could keep step with the samples.
		count := 50000 + i*7919%100000
		sum += heavy(count) + light(count)
	}
	done <- sum
}

func main() {
	done := make(chan int)
	go work(done)
	<-done
}
