// bt_link with memories whose bytes are a function of their address, and as slow as a board's.
module bt_link_bench
  import bt_pkg::*;
#(
  parameter int unsigned ClocksPerBit = 8,
  parameter logic [7:0]  Version      = 1
) (
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        rx_i,
  output logic        tx_o,
  output logic        in_memory_o,
  output logic [7:0]  memory_o,
  output host_t       host_o,
  input  logic        host_waits_i,
  output logic        hello_o,
  output logic        run_o,
  output word_index_t passes_o,
  input  logic        running_i,
  input  logic [31:0] cycles_i,
  output logic        busy_o,
  output logic        damaged_o
);
  logic [7:0]      stored;
  logic [6:0][7:0] late_q;

  assign stored = memory_o + 8'(host_o.word % 251) + 8'(3 * host_o.byte_index) + 8'(host_o.byte_index[8]);
  always_ff @(posedge clk_i) late_q <= {late_q[5:0], in_memory_o ? stored : 8'hee};

  bt_link #(.ClocksPerBit(ClocksPerBit), .Version(Version)) u_link (.*, .host_byte_i(late_q[6]));
endmodule
