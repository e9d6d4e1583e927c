// The formula engine's registers: a ring of the latest results, with three read ports.
// operands_o follows sources_i by three cycles. Both ends of the ring count instructions, not
// cycles, so a pause in issue changes no distance.
module bt_formula_ring #(
  parameter int unsigned Width    = 64,
  parameter int unsigned RingBits = 8
) (
  input  logic                     clk_i,
  input  logic                     start_i,
  input  logic                     read_i,
  input  logic [2:0][RingBits-1:0] sources_i,  // 0, 1, 2 and 3 are 0, 1, -1 and immediate_i
  input  logic [Width-1:0]         immediate_i,
  output logic [2:0][Width-1:0]    operands_o,
  input  logic                     write_i,
  input  logic [Width-1:0]         result_i
);
  logic [RingBits-1:0] reader_q, writer_q;
  logic [Width-1:0]    immediate;

  always_ff @(posedge clk_i) begin
    reader_q <= start_i ? '0 : reader_q + RingBits'(read_i);
    writer_q <= start_i ? '0 : writer_q + RingBits'(write_i);
  end

  bt_delay #(.Width(Width), .Cycles(2)) u_immediate (
    .clk_i, .rst_i(1'b0), .value_i(immediate_i), .value_o(immediate)
  );

  for (genvar n = 0; n < 3; n++) begin : gen_port
    (* no_rw_check *) logic [Width-1:0] cells[2**RingBits];
    logic [RingBits-1:0] source, address_q;
    logic [Width-1:0]    cell_q, operand_q;
    logic [1:0]          number;
    logic                is_distance;

    assign source = sources_i[n];
    bt_delay #(.Width(3), .Cycles(2)) u_kind (
      .clk_i, .rst_i(1'b0), .value_i({source[RingBits-1:2] != '0, source[1:0]}),
      .value_o({is_distance, number})
    );

    always_ff @(posedge clk_i) begin
      if (write_i) cells[writer_q] <= result_i;
      address_q <= reader_q - source;
      cell_q    <= cells[address_q];
      if (is_distance) operand_q <= cell_q;
      else if (number[1]) operand_q <= number[0] ? immediate : '1;
      else operand_q <= Width'(number[0]);
    end

    assign operands_o[n] = operand_q;
  end
endmodule
