# Stock Numba reads these by itself.
opt: "2"
threading_layer: workqueue
cache_dir: .numba-cache

# numbaconf applies these whenever Numba is imported.
activate: true
threads: {total: auto}
cuda:
  device_order: PCI_BUS_ID
profiles:
  ci: {boundscheck: true}
  cluster: {threads: {blas: 1}}
