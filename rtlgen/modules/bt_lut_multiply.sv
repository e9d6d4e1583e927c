// A signed multiplier built of LUTs, for a lane that has no DSP. product_o follows by one cycle.
//
// Each two bits of the weight select a multiple of the input, and the next cycle adds those rows.
// Synthesis shares the multiples between all the lanes that have the same input.
module bt_lut_multiply #(
  parameter int unsigned InputBits   = 8,
  parameter int unsigned WeightBits  = 8,
  parameter int unsigned ProductBits = InputBits + WeightBits
) (
  input  logic                   clk_i,
  input  logic [InputBits-1:0]   input_i,
  input  logic [WeightBits-1:0]  weight_i,
  output logic [ProductBits-1:0] product_o
);
  localparam int unsigned Rows = (WeightBits + 1) / 2;
  localparam int unsigned Pairs = (Rows + 1) / 2;
  localparam int unsigned RowBits = InputBits + 2;

  logic [2*Rows-1:0]  digits;
  logic [RowBits-1:0] once;
  logic [4*Pairs-1:0] low_bits;

  assign digits = (2 * Rows)'(signed'(weight_i));
  assign once   = RowBits'(signed'(input_i));

  for (genvar n = 0; n < Rows; n++) begin : gen_row
    logic [RowBits-1:0] for_2, for_3, row_q;

    // The top digit is signed, so there 2 stands for -2 and 3 for -1.
    assign for_3 = n < Rows - 1 ? once + (once << 1) : '0 - once;
    assign for_2 = (n < Rows - 1 ? once : for_3) << 1;

    // Selecting a zero would give each row a synchronous reset of its own, and the flip-flops of
    // an FPGA tile must share one. The AND leaves the placer free.
    always_ff @(posedge clk_i) begin
      row_q <= digits[2*n+1] ? (digits[2*n] ? for_3 : for_2) : once & {RowBits{digits[2*n]}};
    end
  end

  // Rows are added in pairs. Each pair settles four bits of the product, and carries the rest on.
  for (genvar n = 0; n < Pairs; n++) begin : gen_pair
    logic [RowBits-1:0] low, upper;
    logic [RowBits+1:0] total;

    assign low = gen_row[2*n].row_q;
    if (2 * n + 1 < Rows) begin : gen_two_rows
      assign upper = gen_row[2*n+1].row_q + RowBits'(signed'(low[RowBits-1:2]));
    end else begin : gen_one_row
      assign upper = RowBits'(signed'(low[RowBits-1:2]));
    end

    if (n == 0) begin : gen_first
      assign total = {upper, low[1:0]};
    end else begin : gen_next
      assign total = {upper, low[1:0]} + (RowBits + 2)'(signed'(gen_pair[n-1].total[RowBits+1:4]));
    end
    assign low_bits[4*n+:4] = total[3:0];
  end

  assign product_o = ProductBits'({gen_pair[Pairs-1].total[RowBits+1:4], low_bits});
endmodule
