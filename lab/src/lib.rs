//! A throwaway real control plane for the tests, the benchmarks and the demo.
