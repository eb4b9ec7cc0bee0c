"""Runs cells in a Jupyter kernel, and prints the number that the kernel gives each."""

from jupyter_client.manager import KernelManager

CELLS = [
    "from workload import spin_for\ndef helper(): spin_for(0.2)",
    "spin_for(0.1)\nspin_for(0.1)",
    "helper()",
]

manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(60)
for cell in CELLS:
    print(client.execute_interactive(cell)["content"]["execution_count"])
manager.shutdown_kernel()
