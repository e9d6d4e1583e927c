// Packs a byte stream into AXI4-Stream beats, lowest lane first. Only a packet's last beat can be
// short, and its null bytes are zeros.
module bt_axis_packer #(
  parameter int unsigned Bytes = 4
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic               valid_i,
  output logic               ready_o,
  input  logic [7:0]         byte_i,
  input  logic               last_i,
  output logic               valid_o,
  input  logic               ready_i,
  output logic [8*Bytes-1:0] data_o,
  output logic [Bytes-1:0]   keep_o,
  output logic               last_o
);
  logic [Bytes-1:0] kept, grown;  // the lanes that are filled after this cycle, without and with a new byte
  logic             full;

  assign full    = keep_o[Bytes-1] || last_o;
  assign valid_o = full && !rst_i;
  assign ready_o = !full || ready_i;
  assign kept    = full ? '0 : keep_o;
  assign grown   = {kept[Bytes-2:0], 1'b1};

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      for (int n = 0; n < Bytes; n++) if (!kept[n]) data_o[8*n+:8] <= grown[n] ? byte_i : '0;
      keep_o <= valid_i ? grown : kept;
      last_o <= valid_i && last_i;
    end
    if (rst_i) {keep_o, last_o} <= '0;
  end
endmodule
