// Fills a writable core's memories from an AXI4-Stream, on which a packet is one upload.
//
// The length is not fixed, as a retrained model's formulas may be longer. An upload is whole if its
// packet ends where the contents of LastMemory end.
module bt_axis_upload
  import bt_pkg::*;
#(
  parameter int unsigned Bytes      = 1,
  parameter int unsigned LastMemory = 0
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic               valid_i,
  output logic               ready_o,
  input  logic [8*Bytes-1:0] data_i,
  input  logic [Bytes-1:0]   keep_i,
  input  logic               last_i,
  input  logic               start_i,
  output logic               start_o,
  input  logic               done_i,
  output host_t              host_o,
  output logic               error_o
);
  logic       valid, ready, last, filler, ends_memory;
  logic [7:0] next_byte;

  bt_axis_unpacker #(.Bytes(Bytes)) u_unpacker (
    .valid_o(valid), .ready_i(ready), .byte_o(next_byte), .last_o(last), .filler_o(filler), .*
  );
  bt_upload_arbiter u_arbiter (
    .valid_i(valid), .ready_o(ready), .last_i(last), .whole_i(ends_memory && host_o.select[LastMemory] && !filler), .*
  );
  // It is reset between packets, so each starts with a header.
  bt_upload u_upload (
    .clk_i, .rst_i(!ready), .valid_i(!rst_i && valid && ready), .byte_i(next_byte), .last_o(ends_memory), .host_o
  );

`ifndef SYNTHESIS
  bt_axis_checks #(.Name("s_cfg"), .Width(9 * Bytes)) u_checks (
    .clk_i, .rst_i, .valid_i, .ready_i(ready_o), .data_i({keep_i, data_i}), .last_i
  );
`endif
endmodule
