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
func heavy() int { return leaf(300000) + 1 }

//go:noinline
func light() int { return leaf(100000) + 2 }

func work(done chan int) {
	sum := 0
	for i := 0; i < 500; i++ {
		sum += heavy() + light()
	}
	done <- sum
}

func main() {
	done := make(chan int)
	go work(done)
	<-done
}
