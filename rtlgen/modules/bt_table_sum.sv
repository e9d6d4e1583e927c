// Looks each of a tile's one or two bytes up in a table of its own, and adds the entries. The last
// byte's table is at page_i and the first's follows it. sum_o comes four cycles after the last.
module bt_table_sum #(
  parameter  int unsigned Pages    = 1,
  parameter  int unsigned Width    = 8,
  parameter  bit          Writable = 0,
  parameter               Image    = "",
  localparam int unsigned PageBits = bt_pkg::index_bits(Pages)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                upload_i,
  input  logic [7:0]          upload_byte_i,
  input  logic [PageBits-1:0] page_i,
  input  logic                more_i,  // this byte is the first of two
  input  logic [7:0]          byte_i,
  output logic [Width-1:0]    sum_o
);
  logic [$clog2(256*Pages)-1:0] address_q;
  logic [Width-1:0]             entry, earlier_q;
  logic                         more;

  bt_rom #(.Width(Width), .Depth(256 * Pages), .Writable(Writable), .Image(Image)) u_entries (
    .clk_i, .rst_i, .upload_i, .upload_byte_i, .read_i(1'b1), .address_i(address_q), .word_o(entry)
  );
  bt_delay #(.Cycles(1 + bt_pkg::RomLatency)) u_more (
    .clk_i, .rst_i(1'b0), .value_i(more_i), .value_o(more)
  );

  always_ff @(posedge clk_i) begin
    address_q <= $bits(address_q)'({page_i + PageBits'(more_i), byte_i ^ 8'h80});
    earlier_q <= more ? entry : '0;
    sum_o     <= entry + earlier_q;
  end
endmodule
