// Turns AXI4-Stream beats of any width into a byte a cycle, lowest lane first, and drops null bytes.
//
// A last beat with no byte in it leaves nothing to carry TLAST, so it gives a zero marked by filler_o.
module bt_axis_unpacker #(
  parameter int unsigned Bytes = 4
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic               valid_i,
  output logic               ready_o,
  input  logic [8*Bytes-1:0] data_i,
  input  logic [Bytes-1:0]   keep_i,
  input  logic               last_i,
  output logic               valid_o,
  input  logic               ready_i,
  output logic [7:0]         byte_o,
  output logic               last_o,
  output logic               filler_o
);
  logic [8*Bytes-1:0] data_q;
  logic [Bytes-1:0]   keep_q, later;  // the lanes still to send, and those after this byte's
  logic               last_q;

  assign later    = keep_q & (keep_q - 1'b1);
  assign valid_o  = keep_q != '0 || last_q;
  assign last_o   = last_q && later == '0;
  assign filler_o = last_q && keep_q == '0;
  assign ready_o  = !rst_i && (!valid_o || (ready_i && later == '0));

  always_comb begin
    byte_o = '0;
    for (int n = Bytes - 1; n >= 0; n--) if (keep_q[n]) byte_o = data_q[8*n+:8];
  end

  always_ff @(posedge clk_i) begin
    if (ready_i) keep_q <= later;
    if (ready_o) begin
      data_q <= data_i;
      keep_q <= valid_i ? keep_i : '0;
      last_q <= valid_i && last_i;
    end
    if (rst_i) {keep_q, last_q} <= '0;
  end
endmodule
