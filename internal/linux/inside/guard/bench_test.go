//go:build linux

package guard

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkCall makes the same calls natively and guarded, in alternating
// batches, and reports what the guard adds to the fastest batch.
func BenchmarkCall(b *testing.B) {
	open := func(path string, flags int) error {
		fd, err := unix.Open(path, flags, 0o644)
		if err != nil {
			return err
		}
		return unix.Close(fd)
	}
	const create = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
	for _, c := range []struct {
		name string
		call func(bed *bed, name string) error
	}{
		{"create", func(_ *bed, name string) error { return open("src/"+name, create) }},
		{"create-in-temp", func(bed *bed, name string) error { return open(bed.temp+"/"+name, create) }},
		{"mkdir", func(_ *bed, name string) error { return unix.Mkdir("src/"+name, 0o755) }},
		{"read", func(*bed, string) error { return open("src/old", unix.O_RDONLY) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			const batch = 200
			bed, serial := newBed(b), 0
			bed.must(put("src/old", ""))
			timed := func() time.Duration {
				start := time.Now()
				for range batch {
					serial++
					if err := c.call(bed, strconv.Itoa(serial)); err != nil {
						b.Error(err)
					}
				}
				return time.Since(start)
			}
			native, guarded := time.Hour, time.Hour
			for range b.N/batch + 1 {
				native = min(native, timed())
				bed.confine(func() { guarded = min(guarded, timed()) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(native)/batch/1e3, "native-µs")
			b.ReportMetric(float64(guarded-native)/batch/1e3, "added-µs")
		})
	}
}
