// The formula engine's arithmetic, in seven cycles. Results wrap to Width bits. All but those of
// the two variable shifts are then shifted right by places_i.
module bt_formula_alu
  import bt_pkg::*;
#(
  parameter int unsigned Width      = 64,  // at least 8
  parameter int unsigned FactorBits = 64   // a multiplication's b_i fits these
) (
  input  logic                    clk_i,
  input  logic                    enable_i,
  input  opcode_e                 opcode_i,
  input  logic [5:0]              places_i,
  input  logic signed [Width-1:0] a_i,
  input  logic signed [Width-1:0] b_i,
  input  logic signed [Width-1:0] c_i,
  output logic signed [Width-1:0] value_o
);
  // The product is cut into unsigned pieces that each fit one DSP.
  localparam int unsigned Limb = 16;
  localparam int unsigned Limbs = (Width + Limb - 1) / Limb;
  localparam int unsigned Rows = (FactorBits + Limb - 1) / Limb;

  logic [Width-1:0] a, b;
  assign a = a_i;
  assign b = b_i;

  for (genvar row = 0; row < Rows; row++) begin : gen_row
    logic [Width-1:0] row_q, total;

    for (genvar n = 0; n < Limbs - row; n++) begin : gen_piece
      localparam int unsigned Room = Width - Limb * (row + n);
      localparam int unsigned Bits = Room < 2 * Limb ? Room : 2 * Limb;

      logic [Bits-1:0]  piece_q;
      logic [Width-1:0] sum;
      always_ff @(posedge clk_i) begin
        if (enable_i) piece_q <= Bits'(Limb'(a >> Limb * n)) * Bits'(Limb'(b >> Limb * row));
      end
      if (n == 0) begin : gen_first
        assign sum = Width'(piece_q);
      end else begin : gen_next
        assign sum = gen_piece[n-1].sum + (Width'(piece_q) << Limb * n);
      end
    end

    always_ff @(posedge clk_i) row_q <= gen_piece[Limbs-row-1].sum << Limb * row;
    if (row == 0) begin : gen_first
      assign total = row_q;
    end else begin : gen_next
      assign total = gen_row[row-1].total + row_q;
    end
  end

  function automatic logic [6:0] bit_length(logic [Width-1:0] value);
    bit_length = '0;
    for (int n = 0; n < Width; n++) if (value[n]) bit_length = 7'(n + 1);
  endfunction

  opcode_e                 opcode_q;
  logic signed [Width-1:0] a_q, b_q, addend_q, other_q, late_other_q, product_q, whole_q;
  logic signed [Width-1:0] coarse_q, fine_q;
  logic                    less_q, nonzero_q;
  logic [5:0]              places_q[5];  // by the cycles that have passed, less one
  logic [4:1]              left_q;
  logic [2:1]              multiplies_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      // As an unsigned number, a negative factor is too large by 2**(Limb * Rows).
      addend_q    <= b_i < 0 ? c_i - (a_i << Limb * Rows) : c_i;
      opcode_q    <= opcode_i;
      {a_q, b_q}  <= {a_i, b_i};
      less_q      <= a_i < b_i;
      nonzero_q   <= c_i != '0;
      places_q[0] <= opcode_i == OpShiftLeft || opcode_i == OpShiftRight ? b[5:0] : places_i;

      case (opcode_q)
        OpMulAdd:    other_q <= addend_q;
        OpMin:       other_q <= less_q ? a_q : b_q;
        OpMax:       other_q <= less_q ? b_q : a_q;
        OpSelect:    other_q <= nonzero_q ? a_q : b_q;
        OpAnd:       other_q <= a_q & b_q;
        OpLess:      other_q <= Width'(less_q);
        OpBitLength: other_q <= Width'(bit_length(a_q));
        default:     other_q <= a_q;
      endcase
      left_q       <= {left_q[3:1], opcode_q == OpShiftLeft};
      multiplies_q <= {multiplies_q[1], opcode_q == OpMulAdd};
      for (int n = 1; n < 5; n++) places_q[n] <= places_q[n-1];

      product_q    <= gen_row[Rows-1].total;
      late_other_q <= other_q;

      whole_q  <= multiplies_q[2] ? late_other_q + product_q : late_other_q;
      coarse_q <= left_q[3] ? whole_q << {places_q[3][5:3], 3'b0} : whole_q >>> {places_q[3][5:3], 3'b0};
      fine_q   <= left_q[4] ? coarse_q << places_q[4][2:0] : coarse_q >>> places_q[4][2:0];
      value_o  <= fine_q;
    end
  end
endmodule
