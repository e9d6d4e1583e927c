// Copies a pass's input from the stream into activation memory, and tells the loops when their
// next row is still on its way. byte_i follows each handshake by one cycle, as a RAM's data would.
module bt_loader
  import bt_pkg::*;
#(
  parameter int unsigned AddrBits = 16
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                start_i,
  input  pass_t               pass_i,
  input  logic                ends_row_i,
  output logic                behind_o,
  input  logic                valid_i,
  output logic                ready_o,
  output logic                last_o,
  input  logic [7:0]          byte_i,
  output logic                write_o,
  output logic [AddrBits-1:0] address_o,
  output logic [7:0]          byte_o
);
  logic unused_pass;
  assign unused_pass = ^pass_i;

  logic                taken, taken_q;
  logic [AddrBits:0]   count_q;
  logic [AddrBits+1:0] owed_q, demand;  // negative once the row can start

  assign taken    = valid_i && ready_o;
  assign last_o   = count_q[AddrBits];
  assign behind_o = ready_o && !owed_q[AddrBits+1];
  assign demand   = ends_row_i ? pass_i.row_bytes[AddrBits+1:0] : '0;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      ready_o   <= !pass_i.load_bytes[AddrBits] || pass_i.load_bytes[0];  // not -2
      count_q   <= pass_i.load_bytes[AddrBits:0];
      owed_q    <= pass_i.lead_bytes[AddrBits+1:0];
      address_o <= pass_i.load_address[AddrBits-1:0];
    end else begin
      if (taken) begin
        ready_o <= !last_o;
        count_q <= count_q - 1'b1;
      end
      owed_q <= owed_q + demand - (AddrBits + 2)'(taken);
      if (write_o) address_o <= address_o + 1'b1;
    end

    taken_q <= taken;
    write_o <= taken_q;
    byte_o  <= byte_i ^ {pass_i.load_unsigned[0], 7'b0};
    if (rst_i) {ready_o, taken_q, write_o} <= '0;
  end
endmodule
